//! Credentials, region and endpoint, from where AWS's own tools take them: variables first, then the profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

const ATTEMPTS: usize = 8;

/// A client, and the secrets that it knows.
pub(super) fn client_for(bucket: &str) -> io::Result<(AmazonS3, Vec<String>)> {
    let (mut builder, profile) = (AmazonS3Builder::from_env().with_bucket_name(bucket), profile()?);
    let value = |builder: &AmazonS3Builder, key| builder.get_config_value(&key).filter(|it| !it.is_empty());
    let has_credentials = |builder: &AmazonS3Builder| {
        let has = |key| value(builder, key).is_some();
        has(Key::AccessKeyId)
            || has(Key::ContainerCredentialsRelativeUri)
            || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
            || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile))
    };
    let mut fallbacks = vec![(Key::Region, "region"), (Key::Endpoint, "endpoint_url")];
    if !has_credentials(&builder) {
        fallbacks.extend([
            (Key::AccessKeyId, "aws_access_key_id"),
            (Key::SecretAccessKey, "aws_secret_access_key"),
            (Key::Token, "aws_session_token"),
        ]);
    }
    for (key, name) in fallbacks {
        if let Some(found) = profile.get(name).filter(|_| value(&builder, key).is_none()) {
            builder = builder.with_config(key, found);
        }
    }
    // Off EC2, asking for an instance's role takes long to fail, and says nothing of what is missing.
    let is_on_ec2 = env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|it| it.eq_ignore_ascii_case("false"));
    let is_anonymous = value(&builder, Key::SkipSignature).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if !(has_credentials(&builder) || is_on_ec2 || is_anonymous) {
        return Err(io::Error::other(
            "there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in \
             ~/.aws/credentials, or for an EC2 instance's role set AWS_EC2_METADATA_DISABLED=false",
        ));
    }
    let endpoint = value(&builder, Key::S3Endpoint).or_else(|| value(&builder, Key::Endpoint));
    if let Some(endpoint) = &endpoint {
        check_endpoint(endpoint)?;
        builder = builder.with_allow_http(endpoint.starts_with("http://"));
    }
    if env::var_os("AWS_TIMEOUT").is_none() {
        builder = builder.with_config(Key::Client(ClientConfigKey::Timeout), "120s");
    }
    let secrets = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].map(|key| value(&builder, key));
    let secrets: Vec<_> = secrets.into_iter().flatten().collect();
    // The client would panic on a header that it can't send.
    if !secrets.iter().chain(&value(&builder, Key::Region)).all(|it| it.chars().all(|c| c.is_ascii_graphic()))
    {
        return Err(io::Error::other("the credentials or the region hold a space, a line break or the like"));
    }
    let client = builder.with_retry(retries(&profile)?).build().map_err(io::Error::other)?;
    Ok((client, secrets))
}

fn check_endpoint(endpoint: &str) -> io::Result<()> {
    match url::Url::parse(endpoint) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && url.password().is_none()
                && endpoint.chars().all(|letter| letter.is_ascii_graphic()) =>
        {
            Ok(())
        }
        _ => Err(io::Error::other("the endpoint is not of the form https://HOST or http://HOST:PORT")),
    }
}

fn retries(profile: &BTreeMap<String, String>) -> io::Result<RetryConfig> {
    let attempts = env::var("AWS_MAX_ATTEMPTS").ok().or_else(|| profile.get("max_attempts").cloned());
    let attempts = attempts.map_or(Ok(ATTEMPTS), |text| {
        text.parse().map_err(|_| io::Error::other(format!("AWS_MAX_ATTEMPTS is {text:?}, not a number")))
    })?;
    Ok(RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() },
        max_retries: attempts.saturating_sub(1),
        // A request's signature lasts five minutes.
        retry_timeout: Duration::from_secs(280),
    })
}

/// The chosen profile's entries in the two files, of which that of credentials prevails.
fn profile() -> io::Result<BTreeMap<String, String>> {
    let (name, mut entries) = (env::var("AWS_PROFILE").unwrap_or_else(|_| "default".into()), BTreeMap::new());
    for (variable, usual) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let usual = || Some(env::home_dir()?.join(".aws").join(usual));
        let Some(path) = env::var_os(variable).map(PathBuf::from).or_else(usual) else { continue };
        match fs::read_to_string(&path) {
            Ok(text) => entries.extend(section(&text, &name)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(io::Error::other(format!("{} can't be read: {error}", path.display()))),
        }
    }
    Ok(entries)
}

fn section(text: &str, profile: &str) -> Vec<(String, String)> {
    let (mut entries, mut is_ours, mut is_nested) = (Vec::new(), false, false);
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some((heading, _)) = line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let heading = heading.trim();
            (is_ours, is_nested) =
                (heading.strip_prefix("profile ").unwrap_or(heading).trim() == profile, false);
        } else if let Some((key, value)) = line.split_once('=')
            // A key with no value opens the indented settings of one service.
            && !(is_nested && line.starts_with([' ', '\t']))
        {
            is_nested = value.trim().is_empty();
            entries.extend(
                (is_ours && !is_nested).then(|| (key.trim().to_lowercase(), value.trim().to_owned())),
            );
        }
    }
    entries
}
