//! `profgen explain`: what the pre-inliner decides for a function, and why.

use anyhow::Result;
use profgen::job::Observer;
use profgen::report::explain::{self, Call, Explanation, Function};

use crate::cli::arguments::{Sources, Stages, with_llvm_habits};
use crate::cli::numbers::limit;
use crate::cli::text::Column::{Left, Right};
use crate::cli::text::{print, table};
use crate::cli::units::{Count, counted, number};

/// Beyond this, a call's level is written as a number.
const MAX_INDENT: usize = 24;

#[derive(clap::Args)]
#[command(args_override_self = true, allow_negative_numbers = true, mut_args(with_llvm_habits))]
pub struct Arguments {
    /// The function to explain: its symbol, its demangled name, or a part of either
    function: String,
    #[command(flatten)]
    sources: Sources,
    /// Explain at most this many functions, and name at most this many for each limit that was reached; -1 for all
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = limit)]
    top: usize,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print all options, including those of the inlining policies
    #[arg(long, action = clap::ArgAction::HelpLong)]
    help_all: (),
    #[command(flatten)]
    stages: Stages,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (job, top) = (arguments.sources.job(&arguments.stages), arguments.top);
    let explanation = explain::explain(&job, &arguments.function, top, Observer::default())?;
    print(arguments.json, &explanation, |explanation| describe(explanation, top))
}

fn describe(explanation: &Explanation, top: usize) -> Vec<String> {
    let Explanation { policy, hot_count, cold_count, hot_threshold, cold_threshold, omitted, .. } = explanation;
    let [hot_count, cold_count, hot, cold] =
        [hot_count, cold_count, hot_threshold, cold_threshold].map(|&it| Count(it));
    let mut lines = vec![
        format!("The {policy} policy, with a hot cutoff of {hot_count} and a cold cutoff of {cold_count} for calls."),
        format!("The finished profile is hot from a count of {hot}, and cold up to {cold}."),
    ];
    explanation.functions.iter().for_each(|function| describe_function(function, &mut lines));
    if *omitted > 0 {
        lines.extend([
            String::new(),
            format!("{} more match; give more of the name, or --top.", Count(*omitted as u64)),
        ]);
    }

    lines.push(String::new());
    lines.extend(explanation.stopped.is_empty().then(|| "No function stopped at a limit.".to_owned()));
    for (reason, functions) in &explanation.stopped {
        lines.push(format!("{} stopped at the {}:", counted(functions.len() as u64, "function"), reason.name));
        lines.extend(functions.iter().take(top).map(|function| format!("  {}", function.name)));
        lines.extend((functions.len() > top).then(|| format!("  and {} more", functions.len() - top)));
    }
    lines.extend(
        (!explanation.reasons.is_empty()).then(|| [String::new(), "Reasons:".to_owned()]).into_iter().flatten(),
    );
    lines.extend(explanation.reasons.iter().map(|(reason, meaning)| format!("  {:<20}{meaning}", reason.name)));
    lines
}

fn describe_function(Function { name, tree, candidacies }: &Function, lines: &mut Vec<String>) {
    lines.extend([String::new(), name.name.clone()]);
    lines.extend((name.symbol != name.name).then(|| format!("  symbol {}", name.symbol)));
    match tree {
        Some(tree) => {
            let budget =
                tree.host.budget.map(|budget| format!(" of a budget of {}", Count(budget))).unwrap_or_default();
            let stop = tree.stopped_by.map(|limit| format!("; stopped at the {}", limit.name)).unwrap_or_default();
            let (entries, size, used) = (counted(tree.entries, "time"), Count(tree.host.size), Count(tree.host.used));
            lines.push(format!("  entered {entries}; size {size}, after inlining {used}{budget}{stop}"));
            let callee = |call: &Call| match call.level {
                level @ ..=MAX_INDENT => format!("{}{}", "  ".repeat(level), call.callee.name),
                level => format!("{}[{level}] {}", "  ".repeat(MAX_INDENT), call.callee.name),
            };
            lines.extend(call_table("its calls", tree.calls.iter().map(|call| (call, callee(call)))));
        }
        None => lines.push("  has no profile of its own: it is inlined wherever it ran".to_owned()),
    }
    let caller = |candidacy: &explain::Candidacy| match candidacy.call.level {
        0 => candidacy.host.name.clone(),
        _ => format!("{}, inlined in {}", candidacy.call.caller.name, candidacy.host.name),
    };
    lines.extend(call_table("calls to it, from", candidacies.iter().map(|it| (&it.call, caller(it)))));
}

fn call_table<'a>(title: &str, calls: impl Iterator<Item = (&'a Call, String)>) -> Vec<String> {
    let rows = calls.map(|(Call { candidate, verdict, budget_left, place, site, .. }, name)| {
        let size = match (candidate.size, candidate.executed_size) {
            (size, executed) if size == executed => size.to_string(),
            (size, executed) => format!("{executed}/{size}"),
        };
        let bar = verdict.threshold.map(number).or(verdict.score.map(|score| format!("{score:.2e}")));
        let [bar, left] = [bar, budget_left.map(number)].map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
        let place = place.as_deref().map_or_else(|| format!("site {site}"), shortened);
        let (answer, reason) = (if verdict.inline { "  inline" } else { "  refuse" }, verdict.reason.name);
        [answer.into(), reason.into(), number(candidate.count), size, bar, left, format!("{name}  at {place}")]
    });
    let columns = [Left(0), Left(0), Right(0), Right(0), Right(0), Right(0), Left(0)];
    table(columns, ["  verdict", "reason", "count", "size", "limit/score", "budget left", title], rows)
}

/// Of an absolute path, the file and its folder.
fn shortened(place: &str) -> String {
    match place.rmatch_indices('/').nth(1) {
        Some((slash, _)) if place.starts_with('/') && slash > 0 => format!("...{}", &place[slash..]),
        _ => place.to_owned(),
    }
}
