//! What the drivers in Rust share: arguments, random numbers and words.
#![allow(dead_code)]

pub struct Random {
    state: u64,
    words: Vec<String>,
}

/// The scale, and a generator from the seed.
pub fn start() -> (u64, Random) {
    const LETTERS: &[u8] = b"eeeeetttaaaooiiinnsshhrrdlcumwfgypbvk";
    let argument = |n| std::env::args().nth(n).map_or(1, |text| text.parse().unwrap());
    let mut random = Random { state: argument(2), words: Vec::new() };
    for index in 0..2048 {
        let length = 2 + random.below(if index < 32 { 3 } else { 9 });
        let word = (0..length).map(|_| char::from(random.pick(LETTERS))).collect();
        random.words.push(word);
    }
    (argument(1), random)
}

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Appends one of the patterns, with a random word for each $ and a random number for each ^.
    pub fn expand(&mut self, text: &mut String, patterns: &[&str]) {
        for character in self.pick(patterns).chars() {
            match character {
                '$' => {
                    // As in a real language, a few words are very common.
                    let limit = 2 << self.below(11);
                    let index = self.below(limit);
                    *text += &self.words[index];
                }
                '^' => *text += &self.below(250).to_string(),
                _ => text.push(character),
            }
        }
    }
}
