//! The bodies of requests, which are read within limits, and those of replies.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::fault::{Fault, Result};

/// How long a client may keep the server waiting for the next bytes of a request.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const PIECE_BYTES: usize = 256 << 10;
pub(super) const BYTES: &str = "application/octet-stream";

pub(super) type Reply = Response<Either<Full<Bytes>, FilePart>>;

fn reply(body: Either<Full<Bytes>, FilePart>, content_type: &'static str) -> Reply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(super) fn json_reply(json: String) -> Reply {
    // Node's driver parses a body only under exactly this type.
    reply(Either::Left(Full::from(json)), "application/json")
}

pub(super) fn file_reply(file: Arc<Mutex<File>>, left: Range<u64>, content_type: &'static str) -> Reply {
    reply(Either::Right(FilePart { file, left }), content_type)
}

/// Some bytes of a temporary file, which are read as the client takes them.
pub(super) struct FilePart {
    file: Arc<Mutex<File>>,
    left: Range<u64>,
}

impl FilePart {
    fn next(&mut self) -> io::Result<Frame<Bytes>> {
        let mut piece = vec![0; (self.left.end - self.left.start).min(PIECE_BYTES as u64) as usize];
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.left.start))?;
        file.read_exact(&mut piece)?;
        self.left.start += piece.len() as u64;
        Ok(Frame::data(piece.into()))
    }
}

impl Body for FilePart {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Poll::Ready((!self.left.is_empty()).then(|| self.next()))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left.end - self.left.start)
    }
}

pub(super) fn stopped_short() -> Fault {
    Fault::http(StatusCode::REQUEST_TIMEOUT, "The request stopped short.")
}

fn too_large(most: u64) -> Fault {
    Fault::http(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("The request is larger than the {most} bytes allowed."),
    )
}

/// Hands each piece of a body to `take`. One that says it is too large is refused unread.
pub(super) async fn read(
    mut body: Incoming,
    most: u64,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut size = 0;
    while size + body.size_hint().lower().min(most.saturating_add(1)) <= most {
        let frame = tokio::time::timeout(PATIENCE, body.frame()).await;
        let frame = frame.map_err(|_| stopped_short())?;
        let Some(frame) = frame else { return Ok(()) };
        let frame = frame.map_err(|error| Fault::http(StatusCode::BAD_REQUEST, error.to_string()))?;
        if let Some(piece) = frame.data_ref() {
            size += piece.len() as u64;
            take(piece)?;
        }
    }
    Err(too_large(most))
}

/// Reads JSON, which may be gzipped. With `memory`, its bytes are taken from that, until the permit is dropped.
pub(super) async fn read_json(
    body: Incoming,
    most: usize,
    memory: Option<&Arc<Semaphore>>,
) -> Result<(Value, Option<OwnedSemaphorePermit>)> {
    let mut held: Option<OwnedSemaphorePermit> = None;
    let mut keep = |all: &mut Vec<u8>, piece: &[u8]| {
        if all.len() + piece.len() > most {
            return Err(too_large(most as u64));
        }
        if let Some(memory) = memory {
            let busy =
                |_| Fault::http(StatusCode::SERVICE_UNAVAILABLE, "The server has too many large requests.");
            let more = Arc::clone(memory).try_acquire_many_owned(piece.len() as u32).map_err(busy)?;
            match &mut held {
                Some(held) => held.merge(more),
                none => *none = Some(more),
            }
        }
        all.extend_from_slice(piece);
        Ok(())
    };
    let mut sent = Vec::new();
    read(body, most as u64, |piece| keep(&mut sent, piece)).await?;
    let bad =
        |cause: String| Fault::http(StatusCode::BAD_REQUEST, format!("The request can't be read: {cause}"));
    let is_large = sent.len() > 4096;
    let mut parse = || {
        if sent.starts_with(&[0x1f, 0x8b]) {
            let (mut decoder, mut plain, mut piece) =
                (MultiGzDecoder::new(&sent[..]), Vec::new(), [0; 16 << 10]);
            while let count @ 1.. = decoder.read(&mut piece).map_err(|error| bad(error.to_string()))? {
                keep(&mut plain, &piece[..count])?;
            }
            sent = plain;
        }
        if sent.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&sent).map_err(|error| bad(error.to_string()))
    };
    let value = if is_large { tokio::task::block_in_place(parse) } else { parse() }?;
    Ok((value, held))
}
