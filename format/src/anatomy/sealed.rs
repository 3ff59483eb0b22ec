//! The anatomy of partitions and their indexes.

use std::sync::Arc;

use bytes::Bytes;

use super::{Anatomy, Content, Fact, LayoutPart, number};
use crate::key_index::KeyIndex;
use crate::order_index::OrderIndex;
use crate::partition::Reader;
use crate::sectors::{SealedFile, sections};
use crate::wire::Cursor;
use crate::{FileKind, PREFIX_BYTES, Result, Source};

const TRAILER: [(u64, &str); 6] = [
    (8, "lease"),
    (8, "number"),
    (8, "end of the body"),
    (4, "footer length"),
    (4, "CRC of the table"),
    (4, "the file's checksum"),
];

impl Anatomy {
    /// Labels what all sealed files have. If `open` fails, the body and the footer are labelled whole.
    fn sealed<T>(&mut self, file: &Bytes, open: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let (body, opened) = (self.prefix(0), open(Source::Memory(file.clone())));
        if let Some([table, footer, trailer]) = sections(file) {
            self.label(table..footer, "table of checksums");
            self.fields(trailer, "trailer", &TRAILER);
            self.facts.extend(number(file, trailer).map(|lease| ("lease", Fact::Id(lease))));
            self.facts.extend(number(file, trailer + 8).map(|number| ("number", Fact::Number(number))));
            if opened.is_err() {
                self.label(body..table, "body");
                self.label(footer..trailer, "footer");
            }
        }
        opened
    }

    pub(super) fn partition(&mut self, file: &Bytes) -> Result<()> {
        let reader = self.sealed(file, |source| Reader::open(source, Arc::default()))?;
        self.facts.push(("rows", Fact::Number(reader.rows().into())));
        self.note(reader.verify());
        let layouts =
            reader.columns().filter_map(|column| Some((column.id, self.note(reader.layout(column.id))?)));
        let mut layouts: Vec<_> = layouts.collect();
        layouts.sort_by_key(|(_, (_, layout))| layout.start);
        let [_, start, _] = sections(file).unwrap_or_default();
        let mut footer = Cursor::new(file.get(start as usize..).unwrap_or_default(), start);
        footer.get::<u32>().and_then(|_rows| footer.count())?;
        let mut end = footer.offset();
        self.label(start..end, "footer: numbers of rows and columns");
        for (id, (parts, layout)) in layouts {
            self.extents(&format!("column {id}:"), &parts);
            self.label(end..layout.start, format!("footer: column {id}: ID, details and lengths"));
            end = layout.end;
            self.label(layout, format!("footer: column {id}: layout"));
        }
        self.content = Content::Partition(reader);
        Ok(())
    }

    fn extents(&mut self, path: &str, parts: &[LayoutPart]) {
        for part in parts {
            match part.parts.as_slice() {
                [] => self.label(part.bytes.clone(), format!("{path} {}", part.name)),
                inner => self.extents(&format!("{path} {} >", part.name), inner),
            }
        }
    }

    pub(super) fn key_index(&mut self, file: &Bytes) -> Result<()> {
        let (key, rows, index) = self.sealed(file, |source| {
            let sealed = SealedFile::open(source.clone(), FileKind::KeyIndex, Arc::default())?;
            let mut footer = sealed.footer();
            let (key, rows) = (u64::from_le_bytes(footer.get()?), footer.get::<u32>()?);
            Ok((key, u64::from(rows), KeyIndex::open(source, sealed.id(), key, rows, Arc::default())?))
        })?;
        let [table, footer, trailer] = sections(file).unwrap_or_default();
        // Opening has checked these lengths.
        let directory = table - PREFIX_BYTES as u64 - 4 * rows;
        self.fields(PREFIX_BYTES as u64, "body", &[(directory, "directory"), (4 * rows, "entries")]);
        self.fields(footer, "footer", &[(8, "fingerprint"), (trailer - footer - 8, "rows")]);
        let buckets = Fact::Number(directory / 4 - 1);
        self.facts.extend([
            ("fingerprint", Fact::Id(key)),
            ("rows", Fact::Number(rows)),
            ("buckets", buckets),
        ]);
        index.verify()
    }

    pub(super) fn order_index(&mut self, file: &Bytes) -> Result<()> {
        let (key, rows, index) = self.sealed(file, |source| {
            let sealed = SealedFile::open(source.clone(), FileKind::OrderIndex, Arc::default())?;
            let mut footer = sealed.footer();
            let (key, rows) = (u64::from_le_bytes(footer.get()?), footer.get::<u32>()?);
            Ok((key, u64::from(rows), OrderIndex::open(source, sealed.id(), key, rows, Arc::default())?))
        })?;
        let [table, footer, trailer] = sections(file).unwrap_or_default();
        let (start, end) = (PREFIX_BYTES as u64, index.pages_end());
        self.fields(start, "body", &[(end - start, "pages"), (table - end, "directory")]);
        self.fields(footer, "footer", &[(8, "fingerprint"), (trailer - footer - 8, "rows and end of pages")]);
        self.facts.extend([("fingerprint", Fact::Id(key)), ("rows", Fact::Number(rows))]);
        index.verify()
    }
}
