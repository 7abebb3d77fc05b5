//! Text profiles as tables, compared by meaning.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    Body,
    Target,
    Head,
    Total,
    Checksum,
    Attributes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub aspect: Aspect,
    /// The context or the inline frames, such as `main:3 @ shared`.
    pub scope: String,
    /// A location; for a target, the location and the callee.
    pub place: String,
}

impl Key {
    pub fn function(&self) -> &str {
        self.scope.rsplit(" @ ").next().unwrap()
    }
}

pub struct Profile {
    pub text: String,
    pub values: BTreeMap<Key, u64>,
}

impl Profile {
    /// No test expects a profile without counts, so that is a failure here.
    pub fn parse(text: String) -> Profile {
        let mut values = BTreeMap::new();
        let mut scopes: Vec<String> = Vec::new();
        for line in text.lines() {
            let content = line.trim_start();
            scopes.truncate(line.len() - content.len());
            let mut add = |aspect, scope: &str, place: &str, number: &str| {
                let number: u64 = number.parse().unwrap_or_else(|_| panic!("not a profile's line: {line}"));
                *values.entry(Key { aspect, scope: scope.to_owned(), place: place.to_owned() }).or_default() += number;
            };
            let Some(scope) = scopes.last() else {
                let (rest, head) = content.rsplit_once(':').unwrap();
                let (name, total) = rest.rsplit_once(':').unwrap();
                let name = name.trim_matches(['[', ']']);
                add(Aspect::Head, name, "", head);
                add(Aspect::Total, name, "", total);
                scopes.push(name.to_owned());
                continue;
            };
            match content.split_once(": ").unwrap() {
                ("!CFGChecksum", number) => add(Aspect::Checksum, scope, "", number),
                ("!Attributes", number) => add(Aspect::Attributes, scope, "", number),
                (_, rest) if rest.starts_with("vtables ") => {}
                (location, rest) if rest.split(' ').next().unwrap().parse::<u64>().is_ok() => {
                    let mut words = rest.split(' ');
                    add(Aspect::Body, scope, location, words.next().unwrap());
                    for (callee, count) in words.map(|target| target.rsplit_once(':').unwrap()) {
                        add(Aspect::Target, scope, &format!("{location} {callee}"), count);
                    }
                }
                (location, rest) => {
                    let (name, total) = rest.rsplit_once(':').unwrap();
                    let inlinee = format!("{scope}:{location} @ {name}");
                    add(Aspect::Total, &inlinee, "", total);
                    scopes.push(inlinee);
                }
            }
        }
        let profile = Profile { text, values };
        assert!(profile.sum(Aspect::Body) > 0, "the profile has no counts:\n{}", profile.text);
        profile
    }

    pub fn of(&self, aspect: Aspect) -> impl Iterator<Item = (&Key, u64)> {
        self.values.iter().filter(move |(key, _)| key.aspect == aspect).map(|(key, &value)| (key, value))
    }

    pub fn sum(&self, aspect: Aspect) -> u64 {
        self.of(aspect).map(|(_, value)| value).sum()
    }

    /// The sum over all of a function's contexts and inline instances.
    pub fn sum_in(&self, function: &str, aspect: Aspect) -> u64 {
        self.of(aspect).filter(|(key, _)| key.function() == function).map(|(_, value)| value).sum()
    }

    pub fn calls_to(&self, callee: &str) -> u64 {
        self.of(Aspect::Target).filter(|(key, _)| key.place.ends_with(&format!(" {callee}"))).map(|(_, n)| n).sum()
    }

    /// Body counts by function and location, summed over contexts and inline instances. Copies are left out.
    pub fn by_function(&self) -> BTreeMap<(String, String), u64> {
        let copies: Vec<_> =
            self.of(Aspect::Attributes).filter(|(_, bits)| bits & 4 != 0).map(|it| &it.0.scope).collect();
        let is_copy = |scope: &str| {
            copies
                .iter()
                .any(|&copy| scope.strip_prefix(copy).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')))
        };
        let mut sums = BTreeMap::new();
        for (key, count) in self.of(Aspect::Body).filter(|&(key, count)| count > 0 && !is_copy(&key.scope)) {
            *sums.entry((key.function().to_owned(), key.place.clone())).or_default() += count;
        }
        sums
    }

    /// The scopes with body counts, without their locations: `main shared`.
    pub fn call_paths(&self) -> BTreeSet<String> {
        let names = |scope: &str| {
            scope.split(" @ ").map(|frame| frame.split(':').next().unwrap()).collect::<Vec<_>>().join(" ")
        };
        self.of(Aspect::Body).filter(|&(_, count)| count > 0).map(|(key, _)| names(&key.scope)).collect()
    }

    pub fn without(mut self, aspect: Aspect) -> Profile {
        self.values.retain(|key, _| key.aspect != aspect);
        self
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &Profile) {
        let keys: BTreeSet<_> = self.values.keys().chain(expected.values.keys()).collect();
        let differences: Vec<_> = keys
            .into_iter()
            .map(|key| (key, self.values.get(key), expected.values.get(key)))
            .filter(|(_, found, wanted)| found != wanted)
            .map(|(key, found, wanted)| {
                format!("{:?} of [{}] {}: {found:?}, not {wanted:?}", key.aspect, key.scope, key.place)
            })
            .collect();
        assert!(
            differences.is_empty(),
            "{} differences:\n{}",
            differences.len(),
            differences[..differences.len().min(12)].join("\n")
        );
    }

    /// Requires that no count exceeds `clean`'s, and that at least `share` of the body counts remain.
    #[track_caller]
    pub fn assert_part_of(&self, clean: &Profile, share: f64) {
        for (key, count) in [Aspect::Body, Aspect::Target, Aspect::Head].into_iter().flat_map(|aspect| self.of(aspect))
        {
            let limit = clean.values.get(key).copied().unwrap_or(0);
            assert!(count <= limit, "{key:?} is {count}, but only {limit} ran");
        }
        let kept = self.sum(Aspect::Body) as f64 / clean.sum(Aspect::Body) as f64;
        assert!(kept >= share, "only {kept:.3} of the counts remain");
    }
}
