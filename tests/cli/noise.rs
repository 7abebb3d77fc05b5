//! Hardware's noise may cost the ranges that it touches, and never invents counts.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, RAW};

type Branches = Vec<(u64, u64)>;

const KERNEL: u64 = 0xffff_ffff_8100_0000;

cases! { costs_nothing:
    unused_slots_are_zero(|branches| branches.extend([(0, 0); 4]));
    zeroed_newest_entries(|branches| drop(branches.splice(0..0, [(0, 0); 2])));
    the_sampling_interrupt_is_the_newest_entry(|branches| branches.insert(0, (KERNEL, KERNEL + 64)));
    the_newest_entry_is_duplicated(|branches| repeat_if_forward(branches, 0));
    an_older_entry_is_duplicated(|branches| repeat_if_forward(branches, 9));
}

/// The code between a forward branch's target and its source cannot have run.
fn repeat_if_forward(branches: &mut Branches, index: usize) {
    let (from, to) = branches[index];
    if from < to {
        branches.insert(index, (from, to));
    }
}

fn costs_nothing(add_noise: fn(&mut Branches)) {
    let case = Case::new(BY_PROBE);
    case.assert_same_as_clean(&case.recording.edit_samples(|sample| add_noise(&mut sample.branches)));
}

cases! { costs_little:
    an_entry_is_zeroed(|branches| branches[15] = (0, 0));
    an_entry_has_no_target(|branches| branches[15].1 = 0);
    an_entry_has_no_source(|branches| branches[15].0 = 0);
    an_entry_is_replaced_by_a_kernel_branch(|branches| branches[15] = (KERNEL, KERNEL + 64));
    the_kernel_returns_from_an_interrupt(|branches| branches.insert(15, (KERNEL, branches[15].1)));
    an_interrupt_is_recorded_whole(|branches| {
        let resume = branches[15].1;
        branches.splice(15..15, [(KERNEL + 128, resume), (KERNEL + 32, KERNEL + 64), (resume, KERNEL)]);
    });
}

fn costs_little(add_noise: fn(&mut Branches)) {
    let case = Case::new(BY_PROBE);
    let noisy = case.recording.edit_samples(|sample| add_noise(&mut sample.branches));
    let flat = case.ours(&noisy, FLAT);
    flat.assert_part_of(&case.clean(FLAT), 0.88);
    case.assert_blocks_sum_to(&case.ours(&noisy, RAW), &flat);
}

#[test]
fn a_tight_loop_really_repeats_its_entry() {
    let case = Case::new(BY_LINE);
    let code = case.code();
    let is_loop = |&(from, to): &(u64, u64)| code.is_in("tail_target", from) && code.is_in("tail_target", to);
    let looping = case.recording.filtered(|sample| is_loop(&sample.branches[0]));
    let looping = looping.edit_samples(|sample| sample.branches = vec![sample.branches[0]; 32]);
    let hottest = case.ours(&looping, FLAT).of(Aspect::Body).map(|(_, count)| count).max();
    assert_eq!(hottest, Some(31 * looping.sample_count() as u64));
}

cases! { skid:
    the_stack_is_one_branch_late(1);
    the_stack_is_several_branches_late(3);
}

/// The stack is taken after the branch record froze, when calls and returns may have changed it.
fn skid(late_by: usize) {
    let case = Case::new(BY_PROBE);
    let skidded = case.recording.edit_samples(|sample| drop(sample.branches.drain(..late_by)));
    let contexts = case.ours(&skidded, RAW);
    case.assert_blocks_sum_to(&contexts, &case.llvms(&skidded.without_stacks(), ""));
    let real = case.clean(RAW).call_paths();
    for path in contexts.call_paths() {
        assert!(real.iter().any(|whole| whole.ends_with(&path)), "`{path}` never ran");
    }
}
