//! The columns before a sample's branches. perf prints those that were asked for, always in this order:
//!
//! ```text
//! comm  pid/tid  [cpu]  time:  period  event:  addr  ip  symbol  (object)
//! ```
//!
//! Nothing says which are there. Most show by their punctuation, and bare numbers by the width of their column.

use bstr::ByteSlice;

use super::numbers::{decimal, hex, task_id};

/// Addresses and commands are padded to 16 characters, periods to 10, and task ids to 5 or 7.
const MIN_ADDRESS_WIDTH: usize = 14;
const COMMAND_WIDTH: usize = 16;
const MIN_PERIOD_WIDTH: usize = 10;
const MIN_TASK_WIDTH: usize = 5;
const MAX_TASK_WIDTH: usize = 7;

/// More words than this before the symbol would make a line something else than a sample.
const MAX_WORDS: usize = 24;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Columns<'a> {
    pub task: Option<u32>,
    /// Whether `task` stood alone, so that it may be a thread's id.
    pub task_may_be_thread: bool,
    pub has_time: bool,
    pub period: Option<u64>,
    pub event: Option<&'a [u8]>,
    pub ip: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Word<'a> {
    text: &'a [u8],
    start: usize,
    /// With the padding before it.
    width: usize,
}

/// `before_branches` says that `text` is followed by a branch entry.
pub(super) fn parse(text: &[u8], before_branches: bool) -> Columns<'_> {
    let mut columns = Columns::default();
    let mut storage = [Word::default(); MAX_WORDS];
    let words = without_symbol(split(text, &mut storage));

    // The columns are taken off from the right, since a command's name can look like anything.
    let time = words.iter().position(|word| is_time(word.text));
    let pair = words.iter().position(|word| pid_of_pair(word.text).is_some());
    let cpu = words.iter().position(|word| is_cpu(word.text));
    let after_marks = time.max(pair).max(cpu).map_or(0, |index| index + 1);
    let event = (after_marks..words.len()).find(|&index| is_event(words[index].text));
    let after_event = event.map_or(after_marks, |index| index + 1);

    let is_address = |&index: &usize| hex(words[index].text).is_some();
    let padded_ip =
        (after_event..words.len()).rfind(|index| words[*index].width >= MIN_ADDRESS_WIDTH && is_address(index));
    // Without padding, an address shows by its place: after the event, or one space before the branches.
    let touches_branches = before_branches && !text.ends_with(b"  ") && after_event < words.len();
    let unpadded_ip = if event.is_some() { Some(after_event) } else { touches_branches.then(|| words.len() - 1) };
    let ip = padded_ip.or(unpadded_ip.filter(|index| *index < words.len() && is_address(index)));
    columns.ip = ip.and_then(|index| hex(words[index].text));

    let mut end = event.or(ip).unwrap_or(words.len());
    if let Some(last) = event {
        // perf calls an event that has no name `raw 0x20c4`.
        end -= usize::from(last > after_marks && words[last - 1].text == b"raw");
        columns.event = Some(&text[words[end].start..words[last].start + words[last].text.len() - 1]);
    }
    if let Some(word) = words[after_marks..end].last()
        && (after_marks > 0 || word.width >= MIN_PERIOD_WIDTH)
    {
        columns.period = decimal(word.text);
        end -= usize::from(columns.period.is_some());
    }
    columns.has_time = time.is_some();
    if let Some(pair) = pair {
        columns.task = pid_of_pair(words[pair].text);
    } else if let Some(word) = words[..cpu.or(time).unwrap_or(end)].iter().rfind(|word| !is_mode(word.text))
        && (after_marks > 0 || word.width >= MIN_TASK_WIDTH)
    {
        columns.task = task_id(word.text);
        columns.task_may_be_thread = columns.task.is_some();
    }
    columns
}

fn split<'a, 's>(text: &'a [u8], storage: &'s mut [Word<'a>]) -> &'s [Word<'a>] {
    let (mut count, mut position, mut column_end) = (0, 0, 0);
    while count < storage.len() {
        let rest = text[position..].trim_ascii_start();
        if rest.is_empty() {
            break;
        }
        let start = text.len() - rest.len();
        let word = &rest[..rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len())];
        position = start + word.len();
        storage[count] = Word { text: word, start, width: position.saturating_sub(column_end) };
        count += 1;
        // The tid of a pair is padded on its right.
        let slash = pid_of_pair(word).and_then(|_| word.find_byte(b'/'));
        column_end = slash.map_or(position, |slash| start + slash + 1 + MAX_TASK_WIDTH);
    }
    &storage[..count]
}

/// Cuts off what follows a padded address, since a C++ symbol can hold words such as `[3]`.
fn without_symbol<'a, 's>(words: &'s [Word<'a>]) -> &'s [Word<'a>] {
    // At the start of a line, a command such as `dd` looks the same, but for one space.
    let is_address = |(index, word): (usize, &Word<'_>)| {
        word.width >= if index == 0 { COMMAND_WIDTH + 1 } else { MIN_ADDRESS_WIDTH } && hex(word.text).is_some()
    };
    words.iter().enumerate().rposition(is_address).map_or(words, |last| &words[..=last])
}

fn pid_of_pair(word: &[u8]) -> Option<u32> {
    let (pid, tid) = word.split_at(word.iter().position(|&byte| !byte.is_ascii_digit() && byte != b'-')?);
    task_id(tid.strip_prefix(b"/")?).and_then(|_| task_id(pid))
}

fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', number @ .., b']'] if task_id(number).is_some())
}

fn is_time(word: &[u8]) -> bool {
    matches!(word, [number @ .., b':'] if number.contains(&b'.') && number.iter().all(|byte| b"0123456789.".contains(byte)))
}

fn is_event(word: &[u8]) -> bool {
    // `insn:` and `ilen:` label columns of their own.
    word.len() > 1 && word.ends_with(b":") && word != b"insn:" && word != b"ilen:"
}

/// The `misc` column, between the task and the time.
fn is_mode(word: &[u8]) -> bool {
    matches!(word, b"U" | b"K" | b"H" | b"G" | b"g")
}
