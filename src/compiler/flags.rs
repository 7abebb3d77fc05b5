//! The flags that each compiler needs, in the spelling of its version.

use super::{Compiler, Compilers};

/// From this minor version, `-Zdebug-info-for-profiling` has one hyphen less.
const RUSTC_RENAMED_DEBUG_INFO: u32 = 98;
/// From this minor version, `profile-sample-use` is a stable `-C` option.
const RUSTC_STABLE_PROFILE_USE: u32 = 100;

/// What makes rustc emit and read pseudo probes, in the recorded build and in the rebuild alike.
///
/// A probe in code that rustc inlined before LLVM saw it is looked up under the name of the inlined function, which the
/// binary does not record. `debugify` gives each function made-up lines of its own instead, if it has no real ones.
const RUSTC_PROBE_FLAGS: &str = "-Cdebuginfo=0 -Ccodegen-units=1 -Cno-prepopulate-passes \
    '-Cpasses=debugify,pseudo-probe,default<O3>' -Cllvm-args=-debugify-level=locations -Cllvm-args=-no-discriminators";

/// What a rebuild must be told of its profile.
#[derive(Clone, Copy, Debug)]
pub struct Rebuild<'a> {
    /// The profile's path, quoted for a shell.
    pub profile: &'a str,
    /// The profile is by pseudo probe.
    pub by_probe: bool,
    /// The profile is marked as pre-inlined.
    pub is_preinlined: bool,
    /// Rust functions have names of the older mangling, which start with `_ZN`.
    pub has_legacy_rust_names: bool,
}

impl Compiler {
    /// What the recorded build needs for a profile by line.
    pub fn debug_info_flags(self) -> &'static str {
        match self {
            Self::Clang(_) | Self::Unknown => "-g -fdebug-info-for-profiling",
            Self::Rustc(..RUSTC_RENAMED_DEBUG_INFO) => "-Cdebuginfo=1 -Zdebug-info-for-profiling",
            Self::Rustc(_) => "-Cdebuginfo=1 -Zdebuginfo-for-profiling",
            Self::Gcc(_) => "-g",
        }
    }

    /// What the recorded build needs for `perf record -g` to find every caller.
    pub fn frame_pointer_flags(self) -> &'static str {
        match self {
            Self::Clang(_) | Self::Gcc(_) | Self::Unknown => "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer",
            Self::Rustc(_) => "-Cforce-frame-pointers=yes",
        }
    }

    /// What a build needs to write down its blocks and what it believed of them, for a sentence that starts "build with".
    pub fn block_map_advice(self) -> String {
        let analysis = "-pgo-analysis-map=func-entry-count,bb-freq,br-prob";
        match self {
            Self::Rustc(_) => format!("`-Cllvm-args=-basic-block-address-map -Cllvm-args={analysis}`"),
            // With LTO the linker makes the code, and the compiler's flags are dropped without a word. -Wl cuts at commas.
            Self::Clang(_) | Self::Gcc(_) | Self::Unknown => format!(
                "`-fbasic-block-address-map -mllvm {analysis}` (clang 19 or later; with LTO or ThinLTO, also link with \
                 `-fuse-ld=lld -Wl,--lto-basic-block-address-map -Xlinker -mllvm={analysis}`)"
            ),
        }
    }

    /// What the recorded build and the rebuild need for a profile by pseudo probe. GCC has none.
    pub fn probe_flags(self) -> Option<&'static str> {
        match self {
            Self::Clang(_) => Some("-fpseudo-probe-for-profiling"),
            Self::Rustc(_) => Some(RUSTC_PROBE_FLAGS),
            _ => None,
        }
    }

    /// The optional flags that make the rebuild follow its profile more closely.
    pub fn tuning_flags(self, Rebuild { by_probe, is_preinlined, .. }: Rebuild<'_>) -> Vec<&'static str> {
        /// LLVM does this by itself only for an instrumented profile. Without it, large hot Rust functions stay out of line.
        const WEIGH_INLINING: &str = "-Cllvm-args=-inline-enable-cost-benefit-analysis";
        // Probes and the pre-inlined mark make LLVM infer missing counts from the flow, and lay blocks out by ExtTSP.
        let is_plain = !by_probe && !is_preinlined;
        match self {
            Self::Clang(16..) if is_plain => {
                vec!["-fsample-profile-use-profi", "-mllvm", "-enable-ext-tsp-block-placement"]
            }
            Self::Rustc(_) if is_plain => {
                vec![
                    "-Cllvm-args=-sample-profile-use-profi",
                    "-Cllvm-args=-enable-ext-tsp-block-placement",
                    WEIGH_INLINING,
                ]
            }
            // They also select the inliner that overlooks calls that may unwind, as in Rust's iterator loops.
            Self::Rustc(_) => vec!["-Cllvm-args=-sample-profile-prioritized-inline=false", WEIGH_INLINING],
            _ => Vec::new(),
        }
    }

    /// The start of the command that compiles with a profile.
    pub fn rebuild_command(self, rebuild: Rebuild<'_>) -> String {
        let (command, option) = match self {
            Self::Clang(_) | Self::Unknown => ("clang", "-fprofile-sample-use"),
            // The variable also changes the default mangling, and no name would match.
            Self::Rustc(..RUSTC_STABLE_PROFILE_USE) if rebuild.has_legacy_rust_names => {
                ("RUSTC_BOOTSTRAP=1 rustc -Zunstable-options -Csymbol-mangling-version=legacy", "-Zprofile-sample-use")
            }
            Self::Rustc(..RUSTC_STABLE_PROFILE_USE) => ("RUSTC_BOOTSTRAP=1 rustc", "-Zprofile-sample-use"),
            Self::Rustc(_) => ("rustc", "-Cprofile-sample-use"),
            Self::Gcc(_) => ("gcc -g", "-fauto-profile"),
        };
        let probes = self.probe_flags().or(Self::Clang(0).probe_flags()).filter(|_| rebuild.by_probe);
        let profile = format!("{option}={}", rebuild.profile);
        let words: Vec<_> =
            [command].into_iter().chain(probes).chain([&*profile]).chain(self.tuning_flags(rebuild)).collect();
        words.join(" ")
    }
}

impl Compilers {
    /// [`Compiler::block_map_advice`] for each notable compiler that can write a map.
    pub fn block_map_advice(&self) -> String {
        let able: Vec<_> = self.notable().filter(|compiler| compiler.gcc_release().is_none()).collect();
        let named = |compiler: &Compiler| format!("{} for {}", compiler.block_map_advice(), compiler.name());
        match able[..] {
            [] => Compiler::Unknown.block_map_advice(),
            [only] => only.block_map_advice(),
            _ => able.iter().map(named).collect::<Vec<_>>().join(", and "),
        }
    }

    /// The `flags` of each notable compiler, for a sentence that starts "build with".
    pub fn advise(&self, flags: impl Fn(Compiler) -> &'static str) -> String {
        let mut compilers: Vec<_> = self.notable().collect();
        compilers.dedup_by_key(|&mut compiler| flags(compiler));
        let describe = |&compiler: &Compiler| {
            let flags = flags(compiler);
            let name = if compilers.len() > 1 { format!(" for {}", compiler.name()) } else { String::new() };
            let unstable = if flags.contains("-Z") { " and RUSTC_BOOTSTRAP=1" } else { "" };
            format!("`{flags}`{unstable}{name}")
        };
        match compilers.is_empty() {
            true => describe(&Compiler::Unknown),
            false => compilers.iter().map(describe).collect::<Vec<_>>().join(", and "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rustc_is_told_the_flags_of_its_version() {
        let rebuild =
            Rebuild { profile: "a.prof", by_probe: false, is_preinlined: false, has_legacy_rust_names: false };
        for (minor, debug_info, profile_use) in [
            (95, "-Zdebug-info-for-profiling", "RUSTC_BOOTSTRAP=1 rustc -Zprofile-sample-use=a.prof"),
            (97, "-Zdebug-info-for-profiling", "RUSTC_BOOTSTRAP=1 rustc -Zprofile-sample-use=a.prof"),
            (98, "-Zdebuginfo-for-profiling", "RUSTC_BOOTSTRAP=1 rustc -Zprofile-sample-use=a.prof"),
            (99, "-Zdebuginfo-for-profiling", "RUSTC_BOOTSTRAP=1 rustc -Zprofile-sample-use=a.prof"),
            (100, "-Zdebuginfo-for-profiling", "rustc -Cprofile-sample-use=a.prof"),
        ] {
            assert!(Compiler::Rustc(minor).debug_info_flags().ends_with(debug_info), "{minor}");
            assert!(Compiler::Rustc(minor).rebuild_command(rebuild).starts_with(profile_use), "{minor}");
        }
    }

    #[test]
    fn advice_names_only_the_compilers_in_use() {
        let advise = |weights: &[_]| Compilers::weighed(weights.iter().copied()).advise(Compiler::debug_info_flags);
        assert_eq!(advise(&[(Compiler::Gcc(12), 1.0)]), "`-g`");
        assert_eq!(
            advise(&[(Compiler::Gcc(12), 2.0), (Compiler::Rustc(98), 1.0)]),
            "`-g` for gcc, and `-Cdebuginfo=1 -Zdebuginfo-for-profiling` and RUSTC_BOOTSTRAP=1 for rustc"
        );
    }
}
