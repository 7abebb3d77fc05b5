//! Turns the arguments into the library's options.

use profgen::job::{AddressBase, CompilerFamily, ContextOptions, Job, SymbolList};
use profgen::profile::{FinishOptions, Format, WriteOptions};
use profgen::report::disassembly::{self, Syntax};

use super::{Arguments, FormatName, ListingOptions};
use crate::cli::output::names_folder;
use crate::cli::size_report::shows_decisions;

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
    pub fn names_policy(&self) -> bool {
        self.stages.preinliner.is_policy_named
    }

    /// The format that the arguments ask for. `None` leaves it to the compiler of the sampled code.
    pub fn format(&self) -> Option<FormatName> {
        self.format.or(self.gcov_version.map(|_| FormatName::Gcc))
    }

    pub fn job(&self) -> Job {
        let (job, output) = (self.sources.job(&self.stages), &self.output_options);
        Job {
            address_base: match (output.use_offset, output.use_first_loadable_segment_as_base) {
                (false, _) => AddressBase::Zero,
                (true, false) => AddressBase::Text,
                (true, true) => AddressBase::FirstLoaded,
            },
            context: ContextOptions {
                compiler_family: match self.format() {
                    None => CompilerFamily::Automatic,
                    Some(FormatName::Gcc) => CompilerFamily::Gcc(self.gcov_version),
                    Some(FormatName::Extbinary | FormatName::Text | FormatName::Binary) => CompilerFamily::Llvm,
                },
                duplication_factors: !output.enable_fs_discriminator,
                zero_all_functions: output.fill_zero_for_all_funcs,
                totals_from_records: output.update_total_samples,
                ..job.context
            },
            finish: FinishOptions { mark_all_preinlined: output.mark_all_context_preinlined, ..job.finish },
            explain: self.report.iter().any(|path| shows_decisions(path)),
            measure_stages: (!self.report.is_empty()).then(|| self.write_options(WriteOptions::default())),
            density_cutoff: self.messages.profile_density_cutoff_hot,
            merge: !self.output.as_deref().is_some_and(names_folder),
            symbol_list: match (self.format().unwrap_or(FormatName::Extbinary), output.populate_profile_symbol_list) {
                (FormatName::Extbinary, true) => SymbolList::AllFunctions,
                (FormatName::Extbinary, false) => SymbolList::RustDestructors,
                _ => SymbolList::Nothing,
            },
            ..job
        }
    }

    /// The options that the job gave its profile, as the arguments change them.
    pub fn write_options(&self, generated: WriteOptions) -> WriteOptions {
        let output = &self.output_options;
        WriteOptions {
            format: match self.format {
                None | Some(FormatName::Extbinary | FormatName::Gcc) => generated.format,
                Some(FormatName::Text) => Format::Text,
                Some(FormatName::Binary) => Format::Binary,
            },
            md5_names: output.use_md5 == Some(true),
            compress: output.compress_all_sections,
            vtables: output.extbinary_write_vtable_type_prof.unwrap_or(generated.vtables),
            summary_per_context: !output.profile_summary_contextless,
            ..generated
        }
    }
}
