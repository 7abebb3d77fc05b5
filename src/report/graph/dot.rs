//! The graphs in Graphviz's language.

use indicatif::HumanCount as Count;

use super::{Block, CallGraph, ControlFlow, Function};
use crate::report::common::names::{printable, shorten};

/// In characters.
const NAME_WIDTH: usize = 44;
const TOOLTIP_WIDTH: usize = 1000;
/// A longer block shows its start and its last instruction.
const MAX_INSTRUCTIONS: usize = 6;

impl CallGraph {
    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let share = |count: u64| format!("{:.1}%", 100.0 * count as f64 / self.total_count.max(1) as f64);
        let (shown, all) = (Count(self.functions.len() as u64), Count(self.total_functions as u64));
        let caption =
            format!("{shown} of {all} functions: #place in the top-down order, share with inlinees (own share)");
        let hottest = self.functions.iter().map(|function| function.count).max().unwrap_or(0);
        let vertex = |&(index, Function { name, count, own_count, order, .. }): &(usize, &Function)| {
            let label = format!(
                "{}\\n#{order}   {} ({})",
                escape(&shorten(name, NAME_WIDTH)),
                share(*count),
                share(*own_count)
            );
            let tooltip = escape(&shorten(name, TOOLTIP_WIDTH));
            format!("n{index} [label=\"{label}\", tooltip=\"{tooltip}\", {}]", fill(*count, hottest))
        };
        let mut lines = Vec::new();
        let functions: Vec<_> = self.functions.iter().enumerate().collect();
        for members in functions.chunk_by(|a, b| a.1.component == b.1.component) {
            let Function { component, component_size, .. } = *members[0].1;
            if component_size > 1 {
                let label = format!("{} of a cycle of {}", members.len(), Count(component_size as u64));
                lines.push(format!("subgraph cluster_{component} {{"));
                lines.push(format!(
                    "graph [label=\"{label}\", labeljust=l, style=rounded, color=\"#4c78a8\", fontcolor=\"#4c78a8\"]"
                ));
            }
            lines.extend(members.iter().map(vertex));
            lines.extend((component_size > 1).then(|| "}".to_owned()));
        }
        let heaviest = self.calls.iter().map(|call| call.count).max().unwrap_or(0).max(1);
        lines.extend(self.calls.iter().map(|call| {
            let width = 1.0 + 3.0 * call.count as f64 / heaviest as f64;
            let text =
                if call.through == 0 { format!("label=\" {}\"", Count(call.count)) } else { detour(call.through) };
            format!("n{} -> n{} [{text}, penwidth={width:.1}]", call.from, call.to)
        }));
        document(&caption, "sans-serif", &lines)
    }
}

impl ControlFlow {
    /// The graph in Graphviz's language.
    pub fn to_dot(&self) -> String {
        let (shown, all) = (Count(self.blocks.len() as u64), Count(self.total_blocks as u64));
        let caption = format!("{}: {shown} of {all} blocks", shorten(&self.function, NAME_WIDTH));
        let hottest = self.blocks.iter().filter_map(|block| block.count).max().unwrap_or(0);
        let blocks = self.blocks.iter().enumerate().map(|(index, block)| {
            let look = block.count.map_or("style=dashed".to_owned(), |count| fill(count, hottest));
            format!("n{index} [label=\"{}\", {look}]", block_label(block))
        });
        let arcs = self.arcs.iter().map(|arc| {
            let count = arc.count.map_or(String::new(), |count| format!(" {}", Count(count)));
            let look = match arc.kind {
                _ if arc.through > 0 => detour(arc.through),
                "fall_through" => format!("weight=4, label=\"{count}\""),
                "taken" => format!("color=\"#4c78a8\", label=\"{count}\""),
                kind => format!("color=\"#4c78a8\", label=\" {kind}{count}\""),
            };
            format!("n{} -> n{} [{look}]", arc.from, arc.to)
        });
        document(&caption, "monospace", &blocks.chain(arcs).collect::<Vec<_>>())
    }
}

fn document(caption: &str, font: &str, statements: &[String]) -> String {
    format!(
        "digraph {{\n\
         graph [label=\"{}\", labelloc=t, fontname=\"sans-serif\", fontsize=12, nodesep=0.2, ranksep=0.3]\n\
         node [shape=box, style=filled, fontname=\"{font}\", fontsize=10]\n\
         edge [color=\"#555555\", fontname=\"sans-serif\", fontsize=9, arrowsize=0.7]\n\
         {}\n}}\n",
        escape(caption),
        statements.join("\n")
    )
}

fn block_label(block: &Block) -> String {
    let count = match (block.count, block.at_most) {
        (Some(count), _) => Count(count).to_string(),
        (None, Some(limit)) => format!("≤ {}", Count(limit)),
        (None, None) => "unknown".to_owned(),
    };
    let mut lines = vec![format!("{}   count {count}", block.address)];
    lines.extend(
        block.source.iter().filter_map(|source| source.rsplit('/').next()).map(|file| shorten(file, NAME_WIDTH)),
    );
    let mut instructions: Vec<_> = block.instructions.iter().map(|text| format!("  {}", instruction(text))).collect();
    if instructions.len() > MAX_INSTRUCTIONS {
        let hidden = MAX_INSTRUCTIONS - 2..instructions.len() - 1;
        instructions.splice(hidden.clone(), [format!("  … {} more", hidden.len())]);
    }
    lines.iter().chain(&instructions).map(|line| escape(line) + "\\l").collect()
}

/// The operands are shortened like a name, which they often are.
fn instruction(text: &str) -> String {
    match text.split_once(' ') {
        Some((operation, operands)) => format!("{operation} {}", shorten(operands, NAME_WIDTH)),
        None => text.to_owned(),
    }
}

fn detour(through: usize) -> String {
    format!("label=\" via {through}\", style=dashed")
}

/// From white to red, stopping where black text is still easy to read.
fn fill(count: u64, hottest: u64) -> String {
    let pale = 255 - (160.0 * count as f64 / hottest.max(1) as f64).ceil() as u8;
    format!("fillcolor=\"#ff{pale:02x}{pale:02x}\"")
}

/// For a quoted label, in which Graphviz also expands HTML's entities.
fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"")
}
