//! The two containers of perf's records, a file and a stream, as perf's `perf.data-file-format.txt` describes them.

/// Each event has one id, counted from this one.
pub const FIRST_ID: u64 = 100;

pub const FEATURE_BUILD_IDS: u64 = 2;
pub const FEATURE_ARCHITECTURE: u64 = 6;
pub const FEATURE_EVENT_NAMES: u64 = 12;
pub const FEATURE_DIRECTORY: u64 = 24;

const HEADER_BYTES: u64 = 104;
const ATTRIBUTE_BYTES: u64 = 128;
const HEADER_ATTR: u32 = 64;
const HEADER_FEATURE: u32 = 80;

/// `features` are in the order of their numbers.
pub fn file(attributes: &[Vec<u8>], data: &[u8], features: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let (count, entry_bytes) = (attributes.len() as u64, ATTRIBUTE_BYTES + 16);
    let attributes_at = HEADER_BYTES + 8 * count;
    let data_at = attributes_at + entry_bytes * count;
    let present = features.iter().map(|(feature, _)| 1 << feature).sum();
    let sections = [attributes_at, entry_bytes * count, data_at, data.len() as u64, 0, 0];
    let mut file =
        [b"PERFILE2".to_vec(), words(&[HEADER_BYTES, entry_bytes]), words(&sections), words(&[present, 0, 0, 0])]
            .concat();
    file.extend((FIRST_ID..FIRST_ID + count).flat_map(u64::to_le_bytes));
    for (index, attribute) in (0..).zip(attributes) {
        file.extend([&attribute[..], &words(&[HEADER_BYTES + 8 * index, 8])].concat());
    }
    file.extend(data);
    let mut offset = (file.len() + 16 * features.len()) as u64;
    for (_, content) in features {
        file.extend(words(&[offset, content.len() as u64]));
        offset += content.len() as u64;
    }
    file.extend(features.iter().flat_map(|(_, content)| content));
    file
}

/// What `perf record -o -` writes.
pub fn stream(attributes: &[Vec<u8>], data: &[u8], features: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let mut stream = [b"PERFILE2".to_vec(), words(&[16])].concat();
    for (id, attribute) in (FIRST_ID..).zip(attributes) {
        stream.extend(record(HEADER_ATTR, 0, &[&attribute[..], &words(&[id])].concat()));
    }
    for (feature, content) in features {
        stream.extend(record(HEADER_FEATURE, 0, &[&words(&[*feature])[..], content].concat()));
    }
    stream.extend(data);
    stream
}

/// The content of [`FEATURE_EVENT_NAMES`].
pub fn event_names<'n>(attributes: &[Vec<u8>], names: impl Iterator<Item = &'n str>) -> Vec<u8> {
    let mut section = words(&[pair(attributes.len() as u32, ATTRIBUTE_BYTES as u32)]);
    for ((id, attribute), name) in (FIRST_ID..).zip(attributes).zip(names) {
        section.extend([&attribute[..], &[1, 0, 0, 0], &string(name), &words(&[id])].concat());
    }
    section
}

/// A `perf_event_attr` of this type. `fields` are its words from the second on.
pub fn attribute(kind: u32, fields: &[u64]) -> Vec<u64> {
    let mut attribute = [&[pair(kind, ATTRIBUTE_BYTES as u32)], fields].concat();
    attribute.resize(ATTRIBUTE_BYTES as usize / 8, 0);
    attribute
}

pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = u16::try_from(body.len() + 8).unwrap();
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat()
}

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// With a zero at its end, and more to fill the last word.
pub fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// As a feature holds it, after its length.
pub fn string(text: &str) -> Vec<u8> {
    let bytes = padded(text);
    [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
}
