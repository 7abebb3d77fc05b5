//! `--max-size`, for every command that writes a profile.

use anyhow::Result;
use profgen::profile::{self, Budget, Fit, Profile, WriteOptions};

use super::units::{Count, counted, share};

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

/// The summary's lines.
pub fn describe(fit: &Fit) -> Vec<String> {
    let steps = [(fit.compressed, "compressed"), (fit.md5_names, "MD5 names"), (fit.is_cut, "cut")];
    let steps: Vec<_> = steps.into_iter().filter_map(|(is_taken, step)| is_taken.then_some(step)).collect();
    let steps = if steps.is_empty() { "it fits as it is".to_owned() } else { steps.join(", ") };
    let (max_bytes, full_bytes) = (counted(fit.max_bytes, "byte"), Count(fit.full_bytes));
    // Rounding must not hide a loss.
    let kept = share(if fit.counts_kept < 1.0 { fit.counts_kept.min(0.999) } else { 1.0 });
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
