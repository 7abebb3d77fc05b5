//! `--max-size`, for every command that writes a profile.

use anyhow::Result;
use profgen::profile::{self, Budget, Caveat, Fit, Profile, WriteOptions};

use super::caveats;
use super::units::{Count, counted, kept_share, share};

/// A budget that keeps less than this share of the counts gets a warning.
const MIN_KEPT_SHARE: f64 = 0.5;

const SLOW_RUSTC: &str = "note: without a symbol list, rustc can inline recursive destructors for over ten minutes; \
    build with -Ccodegen-units=1, or with -Cllvm-args=-profile-sample-accurate, which makes all functions without a \
    profile cold";

/// `use_md5` is the option as given: only `=0` keeps the budget from hashing names.
pub fn encode(
    profile: &Profile,
    options: &WriteOptions,
    max_size: Option<u64>,
    use_md5: Option<bool>,
) -> Result<(Vec<u8>, Option<Fit>)> {
    let Some(max_bytes) = max_size else { return Ok((profile::encode(profile, options)?, None)) };
    let (bytes, fit) = profile::fit(profile, Budget { max_bytes, may_hash_names: use_md5 != Some(false) }, options)?;
    Ok((bytes, Some(fit)))
}

/// Returns the lines of the summary that say how the budget was met.
pub fn describe(fit: &Fit) -> Vec<String> {
    let steps = [(fit.compressed, "compressed"), (fit.md5_names, "MD5 names"), (fit.is_cut, "cut")];
    let steps: Vec<_> = steps.into_iter().filter_map(|(is_taken, step)| is_taken.then_some(step)).collect();
    let steps = if steps.is_empty() { "it fits as it is".to_owned() } else { steps.join(", ") };
    let (max_bytes, full_bytes) = (counted(fit.max_bytes, "byte"), Count(fit.full_bytes));
    let kept = kept_share(fit.counts_kept);
    let merged = match fit.counts_merged > 0.0 {
        true => format!(" ({} merged into top-level profiles)", share(fit.counts_merged)),
        false => String::new(),
    };
    let mut lines = vec![
        format!("  budget     {max_bytes}, for a profile of {full_bytes}: {steps}"),
        format!("  kept       {kept} of the counts{merged}"),
    ];
    lines.extend(fit.lost_names.then(|| {
        "note: names became MD5 hashes to meet --max-size, which costs readable names and symbol remapping; \
         --use-md5=0 forbids it"
            .to_owned()
    }));
    lines.extend(fit.dropped_symbol_list.then(|| {
        "note: the symbol list was left out to meet --max-size, so functions without samples no longer count as cold"
            .to_owned()
    }));
    lines
}

/// What a file's size costs beyond what [`describe`] says. A format without a symbol list costs as much as dropping it.
pub fn warnings(fit: Option<Fit>, is_extbinary: bool, is_for_rustc: impl FnOnce() -> bool) -> Vec<String> {
    let most_lost = fit.filter(|fit| fit.counts_kept < MIN_KEPT_SHARE).map(|fit| {
        format!("warning: the budget keeps only {} of the counts; raise --max-size", share(fit.counts_kept))
    });
    let lacks_list = !is_extbinary || fit.is_some_and(|fit| fit.dropped_symbol_list);
    let raised = fit.filter(|fit| fit.lost_thresholds).map(|_| caveats::warning(&Caveat::ThresholdsLost));
    most_lost.into_iter().chain(raised).chain((lacks_list && is_for_rustc()).then(|| SLOW_RUSTC.to_owned())).collect()
}
