//! Log records, checkpoints and markers: what is written comes back, and no other bytes cause a panic.

use std::sync::Arc;

use bytes::Bytes;
use firndb_format::log::*;
use firndb_format::objects::{Envelope, Kind};
use firndb_format::testing::{Choices, drawn, for_all, random_type};
use firndb_format::*;
use rand::prelude::*;
use roaring::RoaringBitmap;

use crate::seeded::for_seeds;

const DATABASE: DatabaseId = DatabaseId(7);
const SEGMENT: SegmentId = SegmentId { database: DATABASE, number: SegmentNumber(3) };
const OFFSET: u64 = 4096;

/// A number of any width.
pub fn number(rng: &mut Choices) -> u64 {
    rng.random::<u64>() >> rng.random_range(0..64)
}

pub fn some<T>(rng: &mut Choices, mut item: impl FnMut(&mut Choices) -> T) -> Vec<T> {
    (0..rng.below(4)).map(|_| item(rng)).collect()
}

pub fn maybe<T>(rng: &mut Choices, item: impl FnOnce(&mut Choices) -> T) -> Option<T> {
    rng.chance(0.5).then(|| item(rng))
}

pub fn text(rng: &mut Choices) -> String {
    some(rng, |rng| char::from_u32(rng.below(0x11_0000) as u32)).into_iter().flatten().collect()
}

fn blob(rng: &mut Choices) -> Bytes {
    text(rng).into()
}

fn link(rng: &mut Choices) -> Link {
    let address = Address { segment: SegmentNumber(number(rng)), offset: number(rng) };
    Link { sequence: Sequence(number(rng)), address }
}

fn positions(rng: &mut Choices) -> RoaringBitmap {
    let mut positions: RoaringBitmap = some(rng, |rng| number(rng) as u32).into_iter().collect();
    positions.insert_range(0..rng.random_range(0..100));
    positions.optimize();
    positions
}

fn partition(rng: &mut Choices) -> Arc<Partition> {
    let (first, rows) = (RowId(number(rng) >> 2), rng.random_range(1..1 << 20));
    let stored = RowIds::Stored { first, last: RowId(first.0 + u64::from(rows)), base: RowId(number(rng)) };
    let file = Body::File { length: number(rng), checksum: rng.random(), summary: blob(rng) };
    Arc::new(Partition {
        order: None,
        rest: None,
        origin: maybe(rng, |rng| ObjectId(rng.random())),
        id: PartitionId { lease: LeaseId(rng.random()), number: number(rng) },
        rows,
        plain_bytes: number(rng),
        row_ids: if rng.random() { stored } else { RowIds::Fresh { first } },
        body: if rng.random() { file } else { Body::Inline(blob(rng)) },
    })
}

fn stamp(rng: &mut Choices) -> Stamp {
    let [last_change, last_insert, sequence] = [(); 3].map(|()| Sequence(number(rng)));
    let totals = Totals { last_change, last_insert, changed: number(rng), inserted: number(rng) };
    Stamp { version: Version(number(rng)), sequence, time: Timestamp(rng.random()), totals }
}

fn horizon(rng: &mut Choices) -> Horizon {
    Horizon { readable: maybe(rng, stamp), kept: maybe(rng, stamp) }
}

fn column(rng: &mut Choices) -> Column {
    let field = Arc::new(arrow_schema::Field::new(text(rng), random_type(rng, 2), true));
    Column {
        id: ColumnId(rng.random()),
        field,
        fill: maybe(rng, blob),
        default: maybe(rng, blob),
        was_nullable: rng.random(),
        is_guessed: rng.chance(0.25),
        earlier_types: if rng.chance(0.25) { some(rng, |rng| random_type(rng, 1)) } else { Vec::new() },
    }
}

fn object(rng: &mut Choices) -> Arc<Object> {
    let settings = |rng: &mut Choices| some(rng, |rng| (text(rng), text(rng))).into_iter().collect();
    let definition = match rng.random_range(0..8) {
        0 => Definition::Account,
        1 => Definition::Database,
        2 => Definition::Schema,
        3 => Definition::View(text(rng)),
        4 => Definition::Stream(StreamDefinition {
            source: ObjectId(rng.random()),
            offset: Sequence(number(rng)),
            append_only: rng.random(),
            initial_rows: rng.random(),
        }),
        5 => Definition::Typed(Arc::new(Envelope {
            kind: Kind(rng.random()),
            version: rng.random(),
            references: some(rng, |rng| ObjectId(rng.random())),
            fields: blob(rng),
        })),
        _ => Definition::Table(Arc::new(TableDefinition {
            indexes: Vec::new(),
            columns: some(rng, column),
            next_column: ColumnId(rng.random()),
            key: some(rng, |rng| ColumnId(rng.random())),
            metadata: settings(rng),
            alterations: Vec::from_iter(maybe(rng, |rng| firndb_format::log::Alteration {
                commit: Sequence(number(rng)),
                column: ColumnId(rng.random()),
                before: maybe(rng, |rng| column(rng).field),
            })),
        })),
    };
    Arc::new(Object {
        id: ObjectId(rng.random()),
        parent: ObjectId(rng.random()),
        name: text(rng),
        created: Timestamp(rng.random()),
        dropped: maybe(rng, |rng| Timestamp(rng.random())),
        properties: settings(rng),
        definition,
    })
}

fn change(rng: &mut Choices) -> TableChange {
    let version = |rng: &mut Choices| {
        let mut counts = Counts::default();
        (counts.inserted, counts.updated, counts.deleted) = (number(rng), number(rng), number(rng));
        NewVersion {
            number: Version(number(rng)),
            earlier: some(rng, link),
            operations: Operations::INSERT | Operations::RESTORE,
            counts,
            totals: stamp(rng).totals,
            old_images: some(rng, partition),
        }
    };
    let removal = |rng: &mut Choices| Removal {
        key: partition(rng).key(),
        positions: positions(rng),
        source: maybe(rng, partition),
    };
    let file = |rng: &mut Choices| RetiredFile { id: partition(rng).id, length: number(rng) };
    TableChange {
        table: ObjectId(rng.random()),
        version: maybe(rng, version),
        added: some(rng, partition),
        removed: some(rng, removal),
        retirement: maybe(rng, |rng| Retirement { files: some(rng, file), previous: maybe(rng, link) }),
    }
}

/// Makes a payload large enough to be compressed.
fn bulky_view(rng: &mut Choices) -> Arc<Object> {
    Arc::new(Object { definition: Definition::View("x".repeat(40_000)), ..Arc::unwrap_or_clone(object(rng)) })
}

fn commit(rng: &mut Choices) -> Commit {
    let edits = some(rng, |rng| match rng.random_range(0..12) {
        0 => Edit::Purge(ObjectId(rng.random())),
        1 => Edit::Expire(ObjectId(rng.random()), Box::new(horizon(rng))),
        2 => Edit::Count(ObjectId(rng.random()), ColumnId(rng.random()), number(rng)),
        3 => Edit::Put(bulky_view(rng)),
        4..8 => Edit::Put(object(rng)),
        _ => Edit::Change(Arc::new(change(rng))),
    });
    let (time, transaction) = (Timestamp(rng.random()), TransactionId(rng.random()));
    Commit { time, transaction, next_row_id: RowId(number(rng)), edits }
}

fn checkpoint(rng: &mut Choices) -> Checkpoint {
    let live = |rng: &mut Choices| LivePartition {
        partition: partition(rng),
        deleted: maybe(rng, positions).map(Arc::new),
    };
    let table = |rng: &mut Choices| SavedTable {
        id: ObjectId(rng.random()),
        head: TableHead {
            latest: stamp(rng),
            spine: some(rng, link),
            defined_at: Sequence(number(rng)),
            maintained_at: Sequence(number(rng)),
            last_retirement: maybe(rng, link),
            horizon: horizon(rng),
            counters: some(rng, |rng| (ColumnId(rng.random()), number(rng))).into_iter().collect(),
        },
        partitions: some(rng, live),
    };
    Checkpoint {
        sequence: Sequence(number(rng)),
        time: Timestamp(rng.random()),
        end: link(rng).address,
        next_row_id: RowId(number(rng)),
        objects: some(rng, |rng| if rng.chance(0.1) { bulky_view(rng) } else { object(rng) }),
        tables: some(rng, table),
    }
}

fn framed(payload: &Payload) -> Vec<u8> {
    let mut record = Vec::new();
    payload.frame(SEGMENT, OFFSET, Sequence(9), Sequence(8), &mut record);
    record
}

fn whole_header(record: &[u8]) -> Option<Header> {
    Header::parse(record, SEGMENT, OFFSET).filter(|header| header.is_whole(record))
}

pub fn mutate(rng: &mut Choices, bytes: &mut [u8]) {
    for _ in 0..rng.random_range(1..4) {
        let (at, any) = (rng.random_range(0..bytes.len()), rng.random());
        let end = bytes.len().min(at + [1, 1, 1, 9][rng.random_range(0..4)]);
        bytes[at..end].fill([0, 1, 0x7f, 0x80, 0xff, any][rng.random_range(0..6)]);
    }
}

/// Calls `check` with each byte changed in turn, and with each shorter length.
fn for_each_damage(bytes: &[u8], check: impl Fn(&[u8])) {
    for at in 0..bytes.len() {
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 1 << (at % 8);
        check(&flipped);
        check(&bytes[..at]);
    }
}

#[test]
fn records_come_back() {
    for_all(200, drawn(commit), |commit| {
        let payload = Payload::of(&commit).unwrap();
        let record = framed(&payload);
        let header = whole_header(&record).unwrap();
        assert_eq!((header.kind, header.sequence.0, header.synced.0), (RecordKind::Commit, 9, 8));
        assert_eq!([header.record_bytes(), payload.record_bytes()], [record.len(); 2]);
        assert!(record.len().is_multiple_of(8) && record.len() < 30_000);
        assert_eq!(header.decode(&record, OFFSET).unwrap(), commit);
    });
    let roll = whole_header(&framed(&Payload::ROLL)).unwrap();
    assert_eq!((roll.kind, roll.record_bytes()), (RecordKind::Roll, HEADER_BYTES));
}

#[test]
fn a_record_is_valid_in_one_place_only_and_zeros_in_none() {
    let record = framed(&Payload::ROLL);
    assert_eq!(Header::parse(&record, SEGMENT, OFFSET + 8), None);
    assert_eq!(Header::parse(&record, SegmentId { database: DatabaseId(8), ..SEGMENT }, OFFSET), None);
    assert_eq!(Header::parse(&record, SegmentId { number: SegmentNumber(4), ..SEGMENT }, OFFSET), None);
    assert_eq!(whole_header(&[0; 64]), None);
}

#[test]
fn checkpoints_come_back_in_their_own_database() {
    for_all(100, drawn(checkpoint), |checkpoint| {
        let file = checkpoint.encode(DATABASE).unwrap();
        assert_eq!(Checkpoint::decode(&file, DATABASE).unwrap(), checkpoint);
        assert!(
            Checkpoint::decode(&file, DatabaseId(8)).unwrap_err().to_string().contains("another database")
        );
    });
}

#[test]
fn every_byte_of_a_record_or_checkpoint_is_under_a_checksum() {
    for_all(10, (drawn(commit), drawn(checkpoint)), |(commit, checkpoint)| {
        let record = framed(&Payload::of(&commit).unwrap());
        for_each_damage(&record, |bytes| assert_eq!(whole_header(bytes), None));
        let file = checkpoint.encode(DATABASE).unwrap();
        for_each_damage(&file, |bytes| assert!(Checkpoint::decode(bytes, DATABASE).is_err()));
    });
}

#[test]
fn markers_come_back_and_notice_damage() {
    let markers = drawn(|rng| {
        let bucket = maybe(rng, |_| "s3://shop/tables".to_owned());
        let identity =
            Identity { database: DatabaseId(rng.random()), created: Timestamp(rng.random()), bucket };
        let lease = Lease { snapshot: Sequence(number(rng)), in_flight: number(rng) };
        (SegmentId { database: identity.database, number: SegmentNumber(number(rng)) }, identity, lease)
    });
    for_all(10, markers, |(segment, identity, lease)| {
        assert_eq!(Identity::decode(&identity.encode()).unwrap(), identity);
        for_each_damage(&identity.encode(), |bytes| assert!(Identity::decode(bytes).is_err()));

        assert_eq!(Lease::decode(&lease.encode()).unwrap(), lease);
        for_each_damage(&lease.encode(), |bytes| assert!(Lease::decode(bytes).is_err()));

        segment.check_header(&segment.header()).unwrap();
        assert!(SEGMENT.check_header(&segment.header()).is_err());
        for_each_damage(&segment.header(), |bytes| assert!(segment.check_header(bytes).is_err()));
    });
}

#[test]
fn the_slots_of_the_head_stand_apart() {
    let name = CheckpointName { sequence: Sequence(5), time: Timestamp(-6) };
    assert_eq!(CheckpointName::parse(&name.to_string()), Some(name));
    let file = [Head::durable_slot(DATABASE, Sequence(9)), Head::checkpoint_slot(DATABASE, name)].concat();
    let whole = Head { durable: Some(Sequence(9)), checkpoint: Some(name) };
    assert_eq!((file.len(), Head::decode(&file, DATABASE)), (Head::BYTES, whole));
    assert_eq!(Head::decode(&file, DatabaseId(8)), Head::default());
    for at in 0..file.len() {
        let (mut flipped, mut expected) = (file.clone(), whole);
        flipped[at] ^= 1;
        if (at as u64) < Head::CHECKPOINT_SLOT {
            expected.durable = None
        } else {
            expected.checkpoint = None
        }
        assert_eq!(Head::decode(&flipped, DATABASE), expected);
    }
}

#[test]
fn mutated_records_with_repaired_checksums_decode_or_are_refused() {
    for_seeds(100, |rng| {
        let whole = framed(&Payload::of(&commit(rng)).unwrap());
        for _ in 0..30 {
            let mut record = whole.clone();
            mutate(rng, &mut record[HEADER_BYTES..]);
            let checksum = crc32fast::hash(&record[HEADER_BYTES..]);
            record[24..28].copy_from_slice(&checksum.to_le_bytes());
            let place = [DATABASE.0, SEGMENT.number.0, OFFSET].map(u64::to_le_bytes).concat();
            let checksum = crc32fast::hash(&[&place, &record[4..HEADER_BYTES]].concat());
            record[..4].copy_from_slice(&checksum.to_le_bytes());
            match whole_header(&record).unwrap().decode(&record, OFFSET) {
                Ok(commit) => drop(Payload::of(&commit).unwrap()),
                Err(error) => {
                    assert!(matches!(error, Error::Corrupt { offset, .. } if offset >= OFFSET), "{error}")
                }
            }
        }
    });
}

#[test]
fn mutated_checkpoints_with_repaired_checksums_decode_or_are_refused() {
    for_seeds(100, |rng| {
        let whole = checkpoint(rng).encode(DATABASE).unwrap();
        for _ in 0..30 {
            let mut file = whole[..whole.len() - 4].to_vec();
            mutate(rng, &mut file[PREFIX_BYTES + 8..]);
            file.extend(crc32fast::hash(&file).to_le_bytes());
            match Checkpoint::decode(&file, DATABASE) {
                Ok(checkpoint) => drop(checkpoint.encode(DATABASE).unwrap()),
                Err(error) => assert!(matches!(error, Error::Corrupt { .. }), "{error}"),
            }
        }
    });
}
