//! The size report as text, JSON or a page, for `profgen report` and for `--report` on the main job.

use std::path::{Path, PathBuf};

use anyhow::Result;
use profgen::job::Report;
use profgen::report::size::{self, Cost, Function, Group, Options, Origin, SizeReport};
use profgen::report::{page, shorten};

use super::output::Written;
use super::text::Column::{Left, Right};
use super::text::{render, table};
use super::units::{Count, counted, number, percent};

const NAME_WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Json,
    Html,
}

/// Whether the report at `path` shows the pre-inliner's decisions.
pub fn shows_decisions(path: &Path) -> bool {
    Form::of(path) == Form::Html
}

/// The contents of each file that `--report` names.
pub fn of_job(paths: &[PathBuf], profile: &Written<'_>, job: &Report) -> Result<Vec<Vec<u8>>> {
    let render = |path: &PathBuf| {
        let form = Form::of(path);
        let options = Options { top: Some(form.listed()), what_if: form == Form::Html };
        let report = with_flags(size::report_on_job(&profile.bytes, job, &options)?);
        form.render(&report, profile.path, Some(job), form.listed())
    };
    paths.iter().map(render).collect()
}

/// Describes each alternative encoding by the options that ask for it.
pub fn with_flags(mut report: SizeReport) -> SizeReport {
    for alternative in report.what_if.iter_mut().flatten() {
        alternative.options = match (alternative.max_bytes, alternative.compress, alternative.md5_names) {
            // Budgets are rounded to two digits, so this loses nothing.
            (Some(bytes @ 10_000..), ..) => format!("--max-size={}K", bytes / 1000),
            (Some(bytes), ..) => format!("--max-size={bytes}"),
            (None, false, false) => "--format=extbinary".into(),
            (None, true, false) => "--compress-all-sections".into(),
            (None, false, true) => "--use-md5".into(),
            (None, true, true) => "--compress-all-sections --use-md5".into(),
        };
    }
    report
}

impl Form {
    /// Chooses the form by the file's extension.
    fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes() {
            b"html" | b"htm" => Self::Html,
            b"json" => Self::Json,
            _ => Self::Text,
        }
    }

    /// The length of lists, unless `--top` says otherwise. A page has tables of its own.
    pub fn listed(self) -> usize {
        match self {
            Self::Text => 10,
            Self::Json => 100,
            Self::Html => 0,
        }
    }

    pub fn render(self, report: &SizeReport, profile: &Path, job: Option<&Report>, listed: usize) -> Result<Vec<u8>> {
        let text = match self {
            Self::Html => page::html(&profile.file_name().unwrap_or_default().to_string_lossy(), report, job)?,
            _ => render(self == Self::Json, report, |report| describe(report, profile, listed))?,
        };
        Ok(text.into_bytes())
    }
}

fn describe(report: &SizeReport, path: &Path, listed: usize) -> Vec<String> {
    let (file_bytes, figures) = (report.file_bytes, report.figures);
    let mut lines = vec![
        format!("{}: {}; {}", path.display(), counted(file_bytes, "byte"), report.kind()),
        format!(
            "{} in {} and {}, with {}",
            counted(figures.functions as u64, "function"),
            counted(figures.top_level_profiles as u64, "top-level profile"),
            counted(figures.contexts as u64, "context"),
            counted(figures.counts, "count")
        ),
        format!("{} of the bytes are spent on code that is cold or never ran.", percent(report.cold_bytes, file_bytes)),
    ];
    let share = |bytes| percent(bytes, file_bytes);

    let sections = report.sections.iter().filter(|it| it.bytes > 0).map(|it| {
        let plain = it.uncompressed_bytes.map(|bytes| format!(" ({} uncompressed)", Count(bytes)));
        [number(it.bytes), share(it.bytes), format!("{}{}", it.name, plain.unwrap_or_default())]
    });
    lines.extend(table([Right(13), Right(6), Left(0)], ["bytes", "share", "Section"], sections));

    let mut costs = |title: &str, rows: Vec<_>| {
        let columns = [Right(13), Right(6), Right(7), Right(9), Left(0)];
        lines.extend(table(columns, ["bytes", "share", "counts", "contexts", title], rows));
    };
    let row = |Cost { bytes, counts, contexts, .. }, name: &str| {
        [number(bytes), share(bytes), percent(counts, figures.counts), number(contexts), shorten(name, NAME_WIDTH)]
    };
    let groups = |groups: &[Group]| groups.iter().map(|group| row(group.cost, &group.name)).collect::<Vec<_>>();
    let named = |functions: &[Function]| functions.iter().map(|it| row(it.cost, &it.name)).collect::<Vec<_>>();
    let rest = |count: usize, cost| (count > 0).then(|| row(cost, &format!("{} more", Count(count as u64))));

    let (hot, cold) = (Count(report.hot_threshold), Count(report.cold_threshold));
    let mut rows = groups(&report.hotness);
    rows.push(row(Cost { bytes: report.overhead_bytes, ..Cost::default() }, "overhead"));
    costs(&format!("Hotness (hot from a count of {hot}, cold up to {cold})"), rows);
    costs("Context depth", groups(&report.depths));

    let (namespaces, others) = report.namespaces.split_at(listed.min(report.namespaces.len()));
    let mut rows = groups(namespaces);
    rows.extend(rest(others.len(), others.iter().map(|group| group.cost).sum()));
    costs("Namespace or crate", rows);

    let mut rows = named(&report.functions);
    rows.extend(rest(report.function_count - report.functions.len(), report.other_functions));
    costs(if report.nested { "Function, with its inlinees" } else { "Function, in all its contexts" }, rows);
    costs("Inlinee, in all its copies", named(&report.inlinees));

    for Origin { binary, stages, samples, outcomes } in report.binaries.iter().flatten() {
        let columns = [Right(13), Right(9), Left(0)];
        let rows = stages.iter().map(|it| [number(it.bytes as u64), number(it.contexts as u64), it.name.to_string()]);
        lines.extend(table(columns, ["bytes", "contexts", &format!("Stage, for {binary}")], rows));
        let rows = outcomes.iter().map(|it| [number(it.samples), percent(it.samples, samples.read), it.name.clone()]);
        lines.extend(table(columns, ["samples", "share", "Where the recorded samples went"], rows));
    }

    // Rounded down, so that only what keeps everything shows 100%.
    let kept = |share: f64| format!("{:.2}%", (share * 1e4).floor() / 100.0);
    let rows = report.what_if.iter().flatten().map(|it| {
        let (all, in_context) = (kept(it.counts_kept), kept(it.counts_kept - it.counts_merged));
        let names = if it.md5_names { "MD5" } else { "kept" };
        [number(it.bytes), share(it.bytes), all, in_context, names.to_owned(), it.options.clone()]
    });
    let columns = [Right(13), Right(6), Right(0), Right(0), Right(0), Left(0)];
    lines.extend(table(columns, ["bytes", "share", "counts kept", "in context", "names", "What if"], rows));
    if report.what_if.is_none() {
        lines.extend(
            ["", "`profgen report --what-if` tells how small it could be, and at what loss."].map(String::from),
        );
    }
    lines
}
