//! The objects under a prefix of an S3 bucket, as the files of a folder.

#[cfg(not(feature = "s3"))]
mod absent;
mod download;
mod listing;
mod upload;

use std::io;
use std::sync::{Arc, OnceLock};

#[cfg(feature = "s3")]
use firndb::layer::Bucket;
use firndb::{Error, Result, code};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;
use object_store::path::Path as Key;
use url::Url;

#[cfg(not(feature = "s3"))]
use self::absent::Bucket;
use super::StagedFile;
use crate::errors::unsupported;

const SCHEME: &str = "s3://";

/// What follows `s3://`, if the URL starts so.
pub(crate) fn without_scheme(url: &str) -> Option<&str> {
    url.split_at_checked(SCHEME.len()).filter(|(start, _)| start.eq_ignore_ascii_case(SCHEME)).map(|it| it.1)
}

/// The objects under one prefix of a bucket.
#[derive(Clone, Debug)]
pub struct BucketFolder {
    name: String,
    root: Key,
    /// Made by the first request, so that a stage can be defined and shown without credentials.
    bucket: Arc<OnceLock<Result<Bucket, String>>>,
}

impl BucketFolder {
    /// Nothing, if the URL is no bucket's.
    pub fn at(url: &str) -> Result<Option<Self>> {
        let Some(url) = without_scheme(url).map(|rest| format!("{SCHEME}{rest}")) else { return Ok(None) };
        let (name, root) = Bucket::parse(&url).map_err(|error| match error.kind() {
            io::ErrorKind::Unsupported => unsupported(error),
            _ => Error::coded(code::BAD_OPTION_VALUE, format!("invalid value for parameter 'URL': {error}")),
        })?;
        Ok(Some(Self { name: name.to_owned(), root, bucket: Arc::default() }))
    }

    /// The objects under a longer prefix.
    pub fn subfolder(&self, path: &str) -> io::Result<Self> {
        Ok(Self { root: self.key(path)?, ..self.clone() })
    }

    /// The URL of a path in it, with no escapes.
    pub fn shown(&self, path: &str) -> String {
        let slash = if self.root.as_ref().is_empty() { "" } else { "/" };
        format!("{SCHEME}{}/{}{slash}{path}", self.name, self.root)
    }

    /// An object's URL, with escapes.
    pub(crate) fn url(&self, path: &str) -> Option<Url> {
        let mut url = Url::parse(&format!("{SCHEME}{}/", self.name)).ok()?;
        let root = self.root.as_ref().split('/').filter(|part| !part.is_empty());
        url.path_segments_mut().ok()?.pop_if_empty().extend(root.chain(path.split('/')));
        Some(url)
    }

    /// The path of the object that a URL names, if it is in here. Hadoop's writers say `s3a` or `s3n`.
    #[cfg(feature = "delta")]
    pub(crate) fn path_of(&self, url: &Url) -> Option<String> {
        let is_ours = matches!(url.scheme(), "s3" | "s3a" | "s3n") && url.authority() == self.name;
        relative(&self.root, &Key::from_url_path(url.path()).ok().filter(|_| is_ours)?).map(str::to_owned)
    }

    /// Removes objects. It is no fault if some are gone already.
    pub fn remove(&self, files: &[StagedFile]) -> io::Result<()> {
        let keys = files.iter().map(|file| self.key(&file.path)).collect::<io::Result<Vec<_>>>()?;
        self.run(|client| async move {
            let keys = futures::stream::iter(keys).map(Ok).boxed();
            client.delete_stream(keys).try_for_each(|_| std::future::ready(Ok(()))).await
        })
    }

    /// Waits for calls on the client, whose keys start at the top of the bucket. A failure holds no secret.
    pub fn run<T: Send + 'static, Calls>(
        &self,
        calls: impl FnOnce(Arc<dyn ObjectStore>) -> Calls,
    ) -> io::Result<T>
    where
        Calls: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let open = || Bucket::open(&format!("{SCHEME}{}", self.name)).map_err(|error| error.to_string());
        let bucket = self.bucket.get_or_init(open).as_ref().map_err(|why| io::Error::other(why.clone()))?;
        bucket.run(calls(bucket.client()))
    }

    pub(crate) fn key(&self, path: &str) -> io::Result<Key> {
        Key::parse(format!("{}/{path}", self.root))
            .map_err(|_| io::Error::other("its path has a control character, an empty part, . or .."))
    }
}

/// The way from a folder to a key in it. `a/b` doesn't hold `a/bc`.
fn relative<'a>(folder: &Key, key: &'a Key) -> Option<&'a str> {
    match key.as_ref().strip_prefix(folder.as_ref())? {
        rest if folder.as_ref().is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

fn plain_etag(etag: Option<&str>) -> String {
    etag.unwrap_or_default().trim_matches('"').to_owned()
}
