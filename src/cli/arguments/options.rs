//! Turns the arguments into the library's options.

use profgen::binary::{DebugOptions, Syntax};
use profgen::context::{self, Reader, unsymbolized::Base};
use profgen::job::{BinaryReport, Job};
use profgen::preinline;
use profgen::profile::{FinishOptions, Format, ThresholdOptions, WriteOptions};
use profgen::recording::Source;
use profgen::report::disassembly;

use super::{Arguments, FormatName, ListingOptions};
use crate::cli::output::names_folder;

impl ListingOptions {
    pub fn options(&self) -> disassembly::Options {
        disassembly::Options {
            functions: self.disassemble_functions.clone(),
            source_locations: self.show_source_locations,
            probes: self.show_pseudo_probe,
            canonical_names: self.show_canonical_fname,
            syntax: if self.x86_asm_syntax == "intel" { Syntax::Intel } else { Syntax::Att },
        }
    }
}

impl Arguments {
    pub fn job(&self) -> Job {
        let Self { input, output_options: output, contexts, preinliner, trimming, .. } = self;
        let recordings = self.perf.iter().cloned().map(Source::PerfData);
        Job {
            binaries: self.binary.clone(),
            recordings: recordings.chain(self.perfscript.iter().cloned().map(Source::PerfScript)).collect(),
            partial_counts: self.counts.clone(),
            unsymbolized_profile: input.unsymbolized_profile.clone(),
            sample_profile: input.llvm_sample_profile.clone(),
            data_access_trace: input.data_access_perftrace.clone(),
            event: self.event.clone(),
            pid: input.pid,
            is_kernel: input.kernel,
            timer_contexts: input.timer_contexts,
            debug: DebugOptions {
                debug_binary: self.debug_binary.clone(),
                dwp: input.dwp.clone(),
                directories: input.debug_dir.clone(),
                ..DebugOptions::default()
            },
            address_base: match (output.use_offset, output.use_first_loadable_segment_as_base) {
                (false, _) => Base::Zero,
                (true, false) => Base::Text,
                (true, true) => Base::FirstLoaded,
            },
            context: context::Options {
                reader: if self.format == FormatName::Gcc { Reader::Gcc(self.gcov_version) } else { Reader::Llvm },
                ignore_stacks: input.ignore_stack_samples,
                ignore_probes: input.use_dwarf_correlation,
                functions_from_symbols: input.load_function_from_symbol,
                duplication_factors: !output.enable_fs_discriminator,
                zero_all_functions: output.fill_zero_for_all_funcs,
                totals_from_records: output.update_total_samples,
                max_recursion_length: contexts.compress_recursion,
                max_context_depth: contexts.csprof_max_context_depth,
                max_stack_depth: contexts.csprof_max_unsymbolized_context_depth,
                restore_tail_calls: contexts.infer_missing_frames,
                max_tail_calls: contexts.max_search_depth,
            },
            thresholds: ThresholdOptions {
                hot_cutoff: trimming.profile_summary_cutoff_hot,
                cold_cutoff: trimming.profile_summary_cutoff_cold,
                hot_count: trimming.profile_summary_hot_count,
                cold_count: trimming.profile_summary_cold_count,
            },
            preinliner: preinliner.csspgo_preinliner.then_some(preinline::Options {
                byte_sizes: preinliner.use_context_cost_for_preinliner,
                replay: preinliner.csspgo_replay_preinline,
                previous_inlining_multiplier: preinliner.csspgo_preinliner_multiplier_for_previous_inlining,
                hot_threshold: preinliner.sample_profile_hot_inline_threshold,
                cold_threshold: preinliner.sample_profile_cold_inline_threshold,
                growth_limit: preinliner.sample_profile_inline_growth_limit,
                limit_min: preinliner.sample_profile_inline_limit_min,
                limit_max: preinliner.sample_profile_inline_limit_max,
                sort_scc_members: preinliner.sort_profiled_scc_member,
            }),
            finish: FinishOptions {
                trim_cold: trimming.trim_cold_profile,
                merge_cold_contexts: trimming.csprof_merge_cold_context,
                max_cold_context_depth: trimming.csprof_max_cold_context_depth.get(),
                nest: contexts.gen_cs_nested_profile,
                merged_base_profiles: contexts.generate_merged_base_profiles,
                mark_all_preinlined: output.mark_all_context_preinlined,
            },
            measure_stages: (!self.report.is_empty()).then(|| self.encoding()),
            density_cutoff: self.messages.profile_density_cutoff_hot,
            merge: !self.output.as_deref().is_some_and(names_folder),
            list_functions: output.populate_profile_symbol_list && self.format == FormatName::Extbinary,
        }
    }

    pub fn write_options(&self, binary: &BinaryReport) -> anyhow::Result<WriteOptions> {
        Ok(match self.format {
            FormatName::Gcc => {
                WriteOptions { format: Format::Gcc(binary.gcov_version(self.gcov_version)?), ..self.encoding() }
            }
            _ => self.encoding(),
        })
    }

    /// The options for LLVM's formats, which do not depend on the binary.
    fn encoding(&self) -> WriteOptions {
        let output = &self.output_options;
        WriteOptions {
            format: match self.format {
                FormatName::Extbinary | FormatName::Gcc => Format::ExtBinary,
                FormatName::Text => Format::Text,
                FormatName::Binary => Format::Binary,
            },
            md5_names: output.use_md5 == Some(true),
            compress: output.compress_all_sections,
            vtables: output.extbinary_write_vtable_type_prof,
            symbol_list: Vec::new(),
            partial: false,
            summary_per_context: !output.profile_summary_contextless,
        }
    }
}
