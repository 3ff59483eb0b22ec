//! The primitives that all metadata is written in: varints, strings, options and lists.
//!
//! A type that has a byte form implements [`Wire`]. A struct's form is its fields in order, which
//! [`wire_struct!`] spells out once for both directions.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::{Error, Result};

/// A value with a byte form.
pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn get(input: &mut Cursor<'_>) -> Result<Self>;
}

/// Reads values off untrusted bytes, and knows where in the file it stands.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    end: u64,
}

impl<'a> Cursor<'a> {
    /// A cursor over `bytes`, which start at byte `offset` of their file.
    #[inline]
    pub fn new(bytes: &'a [u8], offset: u64) -> Self {
        Self { rest: bytes, end: offset.saturating_add(bytes.len() as u64) }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[cold]
    pub fn corrupt(&self, reason: impl Into<String>) -> Error {
        Error::corrupt(self.offset(), reason)
    }

    #[inline]
    pub fn get<T: Wire>(&mut self) -> Result<T> {
        T::get(self)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return Err(self.corrupt("a value runs past the end of its section"));
        };
        self.rest = rest;
        Ok(taken)
    }

    /// Bytes that follow their length.
    #[inline]
    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let length = self.count()?;
        self.take(length)
    }

    /// The number of items that follow. Each takes a byte at least, so a false count can't allocate much.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        match usize::try_from(self.get::<u64>()?) {
            Ok(count) if count <= self.rest.len() => Ok(count),
            _ => Err(self.corrupt("a count is larger than the bytes that follow it")),
        }
    }

    /// Refuses bytes left over after the last value.
    pub fn finish(self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.corrupt("unexpected bytes after the last value")) }
    }
}

pub(crate) fn put_blob(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).put(out);
    out.extend_from_slice(bytes);
}

/// Implements [`Wire`] for a struct as the listed fields, in that order.
macro_rules! wire_struct {
    ($name:ident { $($field:ident),+ $(,)? }) => {
        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::wire::Wire::put(&self.$field, out);)+
            }
            fn get(input: &mut $crate::wire::Cursor<'_>) -> $crate::Result<Self> {
                Ok(Self { $($field: input.get()?),+ })
            }
        }
    };
}
pub(crate) use wire_struct;

impl Wire for u8 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }
    #[inline]
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(input.take(1)?[0])
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
    #[inline]
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        match input.get::<u8>()? {
            0 => Ok(false),
            1 => Ok(true),
            other => Err(input.corrupt(format!("a flag is {other}, not 0 or 1"))),
        }
    }
}

/// LEB128: seven bits a byte, lowest first.
impl Wire for u64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
    #[inline]
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = input.get::<u8>()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(input.corrupt("a varint is longer than 64 bits"))
    }
}

impl Wire for u32 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        u64::from(*self).put(out);
    }
    #[inline]
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Self::try_from(input.get::<u64>()?).map_err(|_| input.corrupt("a varint is longer than 32 bits"))
    }
}

/// Zigzag, so that small negative numbers stay short.
impl Wire for i64 {
    fn put(&self, out: &mut Vec<u8>) {
        (((self << 1) ^ (self >> 63)) as u64).put(out);
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let zigzag = input.get::<u64>()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }
}

impl<const N: usize> Wire for [u8; N] {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
    #[inline]
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(input.take(N)?);
        Ok(bytes)
    }
}

impl Wire for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_blob(self, out);
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        input.blob().map(Self::copy_from_slice)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_blob(self.as_bytes(), out);
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let text = str::from_utf8(input.blob()?).map_err(|_| input.corrupt("a string is not UTF-8"))?;
        Ok(text.to_owned())
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

impl<T: Wire> Wire for Arc<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        input.get().map(Self::new)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let count = input.count()?;
        let mut items = Self::with_capacity(count.min(1024));
        for _ in 0..count {
            items.push(input.get()?);
        }
        Ok(items)
    }
}

impl<K: Wire + Ord, V: Wire> Wire for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }
    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        (0..input.count()?).map(|_| Ok((input.get()?, input.get()?))).collect()
    }
}
