//! The compiler that will read the profile: what it looks up, what it can inline, and which flags it needs.
//!
//! The rebuild is taken to use the compilers of the recorded build. Each unit of a binary names its own, so a rule is
//! applied unit by unit. Only what holds for a whole file is decided from all of them, as [`Compilers`].

mod flags;
pub mod gcc;
pub mod loader;
pub mod rustc;

use bstr::ByteSlice;

pub use flags::Rebuild;

/// A compiler with less of a profile's counts does not shape the file, and gets no advice.
const MIN_SHARE: f64 = 0.005;

/// A compiler and its version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Compiler {
    /// With its major version.
    Clang(u32),
    /// With its minor version: 95 for rustc 1.95, or 0 if that is not known.
    Rustc(u32),
    /// With its major version.
    Gcc(u32),
    /// An assembler or another compiler. If it reads a profile at all, it is taken to do so as clang does.
    #[default]
    Unknown,
}

impl Compiler {
    /// The one that signs so, in a unit's `DW_AT_producer` or in the `.comment` section.
    pub(crate) fn of_signature(signature: &[u8]) -> Self {
        let number_after = |prefix: &str| leading_number(signature.split_once_str(prefix)?.1);
        let gcc = || {
            let rest = match signature.strip_prefix(b"GCC: ") {
                // The distributor comes first, in brackets, and may have a version of its own.
                Some(rest) => rest.split_once_str(") ").map_or(rest, |(_, rest)| rest),
                // GCC writes its language before its version, and the assembler signs alike.
                None => signature.strip_prefix(b"GNU ").filter(|rest| !rest.starts_with(b"AS "))?,
            };
            rest.split_str(" ").filter(|word| word.contains(&b'.')).find_map(leading_number)
        };
        // rustc calls itself clang too.
        let rustc = number_after("rustc version 1.").map(Self::Rustc);
        rustc
            .or_else(|| number_after("clang version ").map(Self::Clang))
            .or_else(|| gcc().map(Self::Gcc))
            .unwrap_or_default()
    }

    /// Whether it is any version of rustc.
    pub fn is_rustc(self) -> bool {
        matches!(self, Self::Rustc(_))
    }

    /// The major version, if it is GCC.
    pub fn gcc_release(self) -> Option<u32> {
        if let Self::Gcc(release) = self { Some(release) } else { None }
    }

    /// The name of its command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clang(_) | Self::Unknown => "clang",
            Self::Rustc(_) => "rustc",
            Self::Gcc(_) => "gcc",
        }
    }
}

fn leading_number(text: &[u8]) -> Option<u32> {
    text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()].to_str().ok()?.parse().ok()
}

/// The compilers that built some code, each with its share of that code's counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compilers {
    /// Largest first.
    shares: Vec<(Compiler, f64)>,
}

impl Compilers {
    /// Adds up the weights of each compiler.
    pub(crate) fn weighed(weights: impl IntoIterator<Item = (Compiler, f64)>) -> Self {
        let mut sums = std::collections::BTreeMap::new();
        weights.into_iter().for_each(|(compiler, weight)| *sums.entry(compiler).or_insert(0.0) += weight);
        let all: f64 = sums.values().sum();
        let mut shares: Vec<_> = sums.into_iter().filter(|sum| sum.1 > 0.0).map(|sum| (sum.0, sum.1 / all)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { shares }
    }

    /// The same, where a rustc of unknown version is the one among `signed`.
    pub(crate) fn with_versions_of(&self, signed: &Self) -> Self {
        let rustc = signed.notable().find(|compiler| compiler.is_rustc());
        let known = |compiler| rustc.filter(|_| compiler == Compiler::Rustc(0)).unwrap_or(compiler);
        Self::weighed(self.shares.iter().map(|&(compiler, share)| (known(compiler), share)))
    }

    /// Those with enough of the counts to gain from a profile, largest share first, in one version each.
    pub fn notable(&self) -> impl Iterator<Item = Compiler> {
        let all = || self.shares.iter().map(|&(compiler, _)| compiler);
        all().filter(move |&compiler| {
            let is_alike = |other: &Compiler| other.name() == compiler.name();
            all().find(is_alike) == Some(compiler) && self.share(|other| is_alike(&other)) >= MIN_SHARE
        })
    }

    /// The [notable](Self::notable) compilers that are known to read LLVM's formats. An assembler or Go's compiler reads
    /// no profile. Only LLVM makes probes, so for a profile `by_probe` clang stands in if no other is known.
    pub fn llvm_readers(&self, by_probe: bool) -> Vec<Compiler> {
        let is_llvm = |(compiler, _): &(Compiler, f64)| matches!(compiler, Compiler::Clang(_) | Compiler::Rustc(_));
        let readers: Vec<_> =
            Self { shares: self.shares.iter().copied().filter(is_llvm).collect() }.notable().collect();
        if readers.is_empty() && by_probe { vec![Compiler::Unknown] } else { readers }
    }

    /// Whether rustc is among the [notable](Self::notable) ones.
    pub fn include_rustc(&self) -> bool {
        self.notable().any(Compiler::is_rustc)
    }

    /// The major version of the GCC with the most counts, if GCC has more than the other compilers together.
    pub fn main_gcc(&self) -> Option<u32> {
        let is_main = self.share(|compiler| compiler.gcc_release().is_some()) > 0.5;
        self.shares.iter().find_map(|(compiler, _)| compiler.gcc_release()).filter(|_| is_main)
    }

    fn share(&self, is_wanted: impl Fn(Compiler) -> bool) -> f64 {
        self.shares.iter().filter(|&&(compiler, _)| is_wanted(compiler)).map(|(_, share)| share).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::Compiler::*;
    use super::*;

    #[test]
    fn compilers_are_known_by_their_signatures() {
        for (signature, expected) in [
            ("GNU C17 12.2.0 -mtune=generic -g -O2", Gcc(12)),
            ("GNU C++14 8.5.0 20210514 (Red Hat 8.5.0-4) -g", Gcc(8)),
            ("GNU GIMPLE 16.2.0", Gcc(16)),
            ("GCC: (Debian 12.2.0-14) 12.2.0", Gcc(12)),
            ("GCC: (crosstool-NG 1.25.0) 12.2.0", Gcc(12)),
            ("GCC: (Buildroot 2021.02) 9.3.0", Gcc(9)),
            ("GCC: (GNU) 8.5.0 20210514 (Red Hat 8.5.0-4)", Gcc(8)),
            ("GCC: (Arm GNU Toolchain 13.2.rel1 (Build arm-13.7)) 13.2.1 20231009", Gcc(13)),
            ("GNU AS 2.40", Unknown),
            ("Debian clang version 22.1.0 (1)", Clang(22)),
            ("clang LLVM (rustc version 1.100.0-nightly (0123abcde 2026-09-01))", Rustc(100)),
            ("rustc version 1.95.0 (59807616e 2026-04-14)", Rustc(95)),
            ("Go cmd/compile go1.22.1; regabi", Unknown),
        ] {
            assert_eq!(Compiler::of_signature(signature.as_bytes()), expected, "{signature}");
        }
    }

    #[test]
    fn a_compiler_that_reads_no_profile_is_no_reader() {
        let go = Compiler::of_signature(b"Go cmd/compile go1.22.1; regabi");
        assert_eq!(Compilers::weighed([(go, 1.0)]).llvm_readers(false), []);
        assert_eq!(Compilers::weighed([(go, 9.0), (Clang(22), 1.0), (Gcc(12), 1.0)]).llvm_readers(false), [Clang(22)]);
        assert_eq!(Compilers::weighed([(Unknown, 1.0)]).llvm_readers(true), [Unknown]);
    }

    #[test]
    fn a_minority_is_notable_and_a_trace_is_not() {
        let compilers = Compilers::weighed([(Clang(21), 30.0), (Clang(22), 66.0), (Rustc(95), 3.9), (Gcc(12), 0.1)]);
        assert_eq!(compilers.notable().collect::<Vec<_>>(), [Clang(22), Rustc(95)]);
        assert_eq!(compilers.main_gcc(), None);
        assert_eq!(Compilers::weighed([(Gcc(12), 2.0), (Gcc(14), 3.0), (Clang(22), 4.0)]).main_gcc(), Some(14));
    }
}
