//! The pre-inliner's options, and which policy they select.

use std::sync::Arc;

use clap::builder::ArgPredicate;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use profgen::policy::{self, Benefit, Growth, Llvm, Nested, NoInlining, Policy, Replay};

use crate::cli::numbers::{amount, share, signed, size_limit, unsigned};

pub struct Preinliner {
    /// `None` if it is off.
    pub options: Option<policy::Options>,
    pub is_policy_named: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum PolicyName {
    /// Inline frequent calls, while the executed code of each chain of them stays under a cap
    Nested,
    /// Weigh a call's frequency against the callee's size, within a budget for each function
    Benefit,
    /// Decide as llvm-profgen does
    Llvm,
    /// Inline what the recorded binary had inlined
    Replay,
    /// Inline nothing
    None,
}

impl PolicyName {
    const DEFAULT: Self = Self::Nested;

    /// The policies that heed the option `id`; `None` if it is not the pre-inliner's.
    fn heeding(id: &str) -> Option<&'static [Self]> {
        Some(match id {
            _ if id.starts_with("nested_") => &[Self::Nested],
            _ if id.starts_with("benefit_") => &[Self::Benefit],
            "csspgo_preinliner" => Self::value_variants(),
            "use_context_cost_for_preinliner" | "sort_profiled_scc_member" => {
                &[Self::Llvm, Self::Replay, Self::Nested, Self::Benefit]
            }
            _ if id.starts_with("sample_profile_inline_") || id == "csspgo_replay_preinline" => {
                &[Self::Llvm, Self::Replay]
            }
            _ if id.starts_with("sample_profile_") || id.starts_with("csspgo_") => &[Self::Llvm],
            _ => return None,
        })
    }
}

impl std::fmt::Display for PolicyName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

impl FromArgMatches for Preinliner {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let options = Options::from_arg_matches(matches)?;
        let ids = matches.ids().map(clap::Id::as_str);
        let given: Vec<_> = ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine)).collect();
        let heedings: Vec<_> = given.iter().filter_map(|id| PolicyName::heeding(id)).collect();
        let heeded = |policy| heedings.iter().filter(|heeding| heeding.contains(&policy)).count();
        // The default stays if it heeds them all, and some are its own.
        let is_default = heeded(PolicyName::DEFAULT) == heedings.len() && heeded(PolicyName::Llvm) < heedings.len();
        let implied = if is_default || heeded(PolicyName::Llvm) == 0 { PolicyName::DEFAULT } else { PolicyName::Llvm };
        let name = options.inline_policy.unwrap_or(implied);

        let conflict = |message: String| Err(clap::Error::raw(ErrorKind::ArgumentConflict, message + "\n"));
        for &id in &given {
            if let Some(heeding) = PolicyName::heeding(id).filter(|heeding| !heeding.contains(&name)) {
                let (option, other) = (id.replace('_', "-"), heeding[0]);
                return conflict(format!(
                    "the {name} policy would ignore --{option}; leave it out, or give --inline-policy={other}"
                ));
            }
        }
        let is_policy_named = given.contains(&"inline_policy");
        if is_policy_named && !options.llvm.csspgo_preinliner {
            return conflict(
                "--csspgo-preinliner=0 leaves --inline-policy nothing to decide; give only one".to_owned(),
            );
        }
        Ok(Self { options: options.llvm.csspgo_preinliner.then(|| options.preinliner(name)), is_policy_named })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl Args for Preinliner {
    fn augment_args(command: Command) -> Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args_for_update(command)
    }
}

#[derive(Args)]
#[group(skip)]
struct Options {
    /// Choose how the pre-inliner decides which calls the compiler should inline [default: nested, or llvm if one of
    /// llvm-profgen's pre-inliner options is given]
    #[arg(long, value_name = "POLICY", help_heading = None::<&str>)]
    #[arg(default_value_if("llvm_sample_profile", ArgPredicate::IsPresent, "llvm"))]
    inline_policy: Option<PolicyName>,
    #[command(flatten)]
    nested: NestedOptions,
    #[command(flatten)]
    benefit: BenefitOptions,
    #[command(flatten)]
    llvm: LlvmOptions,
}

impl Options {
    fn preinliner(&self, name: PolicyName) -> policy::Options {
        let llvm = self.llvm.policy();
        let policy: Arc<dyn Policy> = match name {
            PolicyName::Nested => Arc::new(self.nested.policy()),
            PolicyName::Benefit => Arc::new(self.benefit.policy()),
            PolicyName::Llvm if !self.llvm.csspgo_replay_preinline => Arc::new(llvm),
            PolicyName::Llvm | PolicyName::Replay => Arc::new(Replay(llvm.growth)),
            PolicyName::None => Arc::new(NoInlining),
        };
        policy::Options {
            policy,
            byte_sizes: self.llvm.use_context_cost_for_preinliner,
            sort_scc_members: self.llvm.sort_profiled_scc_member,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "The nested policy")]
struct NestedOptions {
    /// Inline a call only if it is hot and has at least this share of all counts
    #[arg(long, value_name = "X", default_value_t = Nested::default().min_share, value_parser = share)]
    nested_min_share: f64,
    /// Allow at most this many bytes of executed code in a chain of inlined calls
    #[arg(long, value_name = "N", default_value_t = Nested::default().max_cost, value_parser = unsigned)]
    nested_max_cost: u32,
    /// Allow at most this many calls in a chain of inlined calls
    #[arg(long, value_name = "N", default_value_t = Nested::default().max_depth, value_parser = unsigned)]
    nested_max_depth: u32,
}

impl NestedOptions {
    fn policy(&self) -> Nested {
        Nested { min_share: self.nested_min_share, max_cost: self.nested_max_cost, max_depth: self.nested_max_depth }
    }
}

#[derive(Args)]
#[command(next_help_heading = "The benefit policy")]
struct BenefitOptions {
    /// Inline a call only if it is hot and has at least this share of all counts
    #[arg(long, value_name = "X", default_value_t = Benefit::default().min_share, value_parser = share)]
    benefit_min_share: f64,
    /// Inline a call only if its score is at least this. The score is the calls per entry of the caller, divided by the
    /// callee's bytes
    #[arg(long, value_name = "X", default_value_t = Benefit::default().min_score, value_parser = amount)]
    benefit_min_score: f64,
    /// Inline no callee that is larger than this
    #[arg(long, value_name = "N", default_value_t = Benefit::default().max_size, value_parser = unsigned)]
    benefit_max_size: u32,
    /// Treat a callee below this size as tiny. A tiny callee need not be hot or reach the score
    #[arg(long, value_name = "N", default_value_t = Benefit::default().tiny_size, value_parser = unsigned)]
    benefit_tiny_size: u32,
    /// Judge a tiny callee as though this many fewer bytes had been inlined so far
    #[arg(long, value_name = "N", default_value_t = Benefit::default().tiny_allowance, value_parser = unsigned)]
    benefit_tiny_allowance: u32,
    /// Assume that inlining a call saves this many bytes
    #[arg(long, value_name = "N", default_value_t = Benefit::default().call_size, value_parser = unsigned)]
    benefit_call_size: u32,
    /// Give every function a size budget of at least this
    #[arg(long, value_name = "N", default_value_t = Benefit::default().min_budget, value_parser = unsigned)]
    benefit_min_budget: u32,
    /// Let every function grow by this factor, even beyond the cap on its budget
    #[arg(long, value_name = "X", default_value_t = Benefit::default().assured_growth, value_parser = amount)]
    benefit_assured_growth: f64,
    /// Make a function's budget this multiple of its size, if the binary has few small functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().growth[0], value_parser = amount)]
    benefit_min_growth: f64,
    /// Make a function's budget this multiple of its size, if the binary has many small functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().growth[1], value_parser = amount)]
    benefit_max_growth: f64,
    /// Cap a function's budget at this size, if the binary has few small functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().cap[0], value_parser = amount)]
    benefit_min_cap: f64,
    /// Cap a function's budget at this size, if the binary has many small functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().cap[1], value_parser = amount)]
    benefit_max_cap: f64,
    /// A binary has few small functions if they are at most this share of its functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().small_share[0], value_parser = share)]
    benefit_few_small: f64,
    /// A binary has many small functions if they are at least this share of its functions
    #[arg(long, value_name = "X", default_value_t = Benefit::default().small_share[1], value_parser = share)]
    benefit_many_small: f64,
    /// Treat a function below this size as small
    #[arg(long, value_name = "N", default_value_t = Benefit::default().small_size, value_parser = unsigned)]
    benefit_small_size: u32,
    /// Allow at most this many calls in a chain of inlined calls
    #[arg(long, value_name = "N", default_value_t = Benefit::default().max_depth, value_parser = unsigned)]
    benefit_max_depth: u32,
    /// Inline at most this many calls into one function
    #[arg(long, value_name = "N", default_value_t = Benefit::default().max_inlinings, value_parser = unsigned)]
    benefit_max_inlinings: u32,
}

impl BenefitOptions {
    fn policy(&self) -> Benefit {
        Benefit {
            min_share: self.benefit_min_share,
            min_score: self.benefit_min_score,
            max_size: self.benefit_max_size,
            tiny_size: self.benefit_tiny_size,
            tiny_allowance: self.benefit_tiny_allowance,
            call_size: self.benefit_call_size,
            min_budget: self.benefit_min_budget,
            assured_growth: self.benefit_assured_growth,
            growth: [self.benefit_min_growth, self.benefit_max_growth],
            cap: [self.benefit_min_cap, self.benefit_max_cap],
            small_share: [self.benefit_few_small, self.benefit_many_small],
            small_size: self.benefit_small_size,
            max_depth: self.benefit_max_depth,
            max_inlinings: self.benefit_max_inlinings,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "The pre-inliner, as in llvm-profgen")]
struct LlvmOptions {
    /// Run the pre-inliner, which decides from the calling contexts which calls the compiler should inline
    #[arg(long, default_value = "1")]
    csspgo_preinliner: bool,
    /// Measure a function by its bytes of machine code in each context. With =0, measure it by the lines or probes in
    /// its profile
    #[arg(long, default_value = "1")]
    use_context_cost_for_preinliner: bool,
    /// Inline what the recorded binary had inlined
    #[arg(long)]
    csspgo_replay_preinline: bool,
    /// Scale the size threshold by this for a call that the recorded binary had inlined
    #[arg(long, value_name = "N", default_value_t = Llvm::default().previous_inlining_multiplier)]
    #[arg(value_parser = unsigned)]
    csspgo_preinliner_multiplier_for_previous_inlining: u32,
    /// Inline the hottest calls if the callee's size is up to 100 times this
    #[arg(long, value_name = "N", default_value_t = Llvm::default().hot_threshold, value_parser = signed)]
    sample_profile_hot_inline_threshold: i32,
    /// Inline a cold call if the callee's size is below this
    #[arg(long, value_name = "N", default_value_t = Llvm::default().cold_threshold)]
    #[arg(value_parser = signed)]
    sample_profile_cold_inline_threshold: i32,
    /// Stop inlining into a function when it reaches this multiple of its size
    #[arg(long, value_name = "N", default_value_t = Growth::default().factor)]
    #[arg(value_parser = size_limit)]
    sample_profile_inline_growth_limit: u32,
    /// Let any function grow to this size, whatever the growth limit says
    #[arg(long, value_name = "N", default_value_t = Growth::default().min, value_parser = size_limit)]
    sample_profile_inline_limit_min: u32,
    /// Let no function grow beyond this size, whatever the growth limit says
    #[arg(long, value_name = "N", default_value_t = Growth::default().max, value_parser = size_limit)]
    sample_profile_inline_limit_max: u32,
    /// Visit mutually recursive functions in the order of the weights of their calls
    #[arg(long, default_value = "1")]
    sort_profiled_scc_member: bool,
}

impl LlvmOptions {
    fn policy(&self) -> Llvm {
        Llvm {
            hot_threshold: self.sample_profile_hot_inline_threshold,
            cold_threshold: self.sample_profile_cold_inline_threshold,
            previous_inlining_multiplier: self.csspgo_preinliner_multiplier_for_previous_inlining,
            growth: Growth {
                factor: self.sample_profile_inline_growth_limit,
                min: self.sample_profile_inline_limit_min,
                max: self.sample_profile_inline_limit_max,
            },
        }
    }
}
