//! Recursion compression: `a b c b c d` becomes `a b c d`.

/// Folds adjacent repeats of length 1, then 2, and so on up to `max_length`, each in one pass from the outermost
/// frame. The order matters to the result, and is LLVM's.
pub(super) fn compress<T: Copy + Eq>(frames: &mut Vec<T>, max_length: usize) {
    let mut length = 1;
    while length <= max_length && 2 * length <= frames.len() {
        if let Some(first) = first_repeat(frames, length) {
            fold_repeats(frames, length, first);
        }
        length += 1;
    }
}

/// Where the first repeat starts.
///
/// A repeat is `length` consecutive frames that each equal the one `length` later, so it is enough to look at
/// every `length`th frame. That makes all passes together cost n log n.
#[inline]
fn first_repeat<T: Eq>(frames: &[T], length: usize) -> Option<usize> {
    let (earlier, later) = (&frames[..frames.len() - length], &frames[length..]);
    let mut probe = length - 1;
    while probe < later.len() {
        if earlier[probe] == later[probe] {
            let matches = |&at: &usize| earlier[at] == later[at];
            let start = probe - (probe + 1 - length..probe).rev().take_while(matches).count();
            if start + length <= later.len() && (probe + 1..start + length).all(|at| matches(&at)) {
                return Some(start);
            }
        }
        probe += length;
    }
    None
}

fn fold_repeats<T: Copy + Eq>(frames: &mut Vec<T>, length: usize, first: usize) {
    let (mut kept, mut matched) = (first + length, 0);
    for next in first + length..frames.len() {
        frames[kept] = frames[next];
        matched = if frames[kept] == frames[kept - length] { matched + 1 } else { 0 };
        kept += 1;
        if matched == length {
            (kept, matched) = (kept - length, 0);
        }
    }
    frames.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(frames: &mut Vec<u8>, max_length: usize) {
        for length in 1..=max_length {
            let mut at = 0;
            while at + 2 * length <= frames.len() {
                if frames[at..at + length] == frames[at + length..at + 2 * length] {
                    frames.drain(at..at + length);
                } else {
                    at += 1;
                }
            }
        }
    }

    #[test]
    fn equals_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (letters, max_length) = (random.u8(1..5), random.usize(0..20));
            let frames: Vec<_> = (0..random.usize(0..40)).map(|_| random.u8(0..letters)).collect();
            let (mut actual, mut expected) = (frames.clone(), frames.clone());
            compress(&mut actual, max_length);
            by_definition(&mut expected, max_length);
            assert_eq!(actual, expected, "{frames:?} up to {max_length}");
        }
    }
}
