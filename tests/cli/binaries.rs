//! Finding the binary in the recording, and the ways in which it is laid out and mapped.

use crate::support::{Aspect, BY_LINE, BY_PROBE, Case, FLAT, Mapping, Record, Recording, build_id};

const TWO_BUILDS: &str =
    "mkdir old; $CC $PROBE -Os calls.c -o old/app; $RECORD -o old.data -- old/app; $CC $PROBE calls.c -o app";
const LIBRARY: &str = "$CC $LINE -Dmain=work -fPIC -shared -Wl,-Bsymbolic calls.c -o libwork.so";

cases! { found:
    a_copy_under_another_name("cp app other", |it| it.clone());
    a_symbolic_link("ln -s app other", |it| it.clone());
    a_symbolic_link_without_build_ids("ln -s app other", Recording::without_build_ids);
    recorded_under_another_name("cp app other", |it| it.renamed("/srv/server-1.2"));
    recorded_under_a_name_with_spaces("cp app other", |it| it.renamed("/srv/my apps/other").without_build_ids());
    deleted_while_it_ran("cp app other", |it| it.renamed("/opt/other (deleted)").without_build_ids());
    build_ids_in_the_mappings("cp app other", |it| {
        let id_of = |path: &str| it.build_ids.iter().find(|(name, _)| name == path).map(|(_, id)| id.clone());
        it.edit_mappings(|mapping| mapping.build_id = id_of(&mapping.path)).without_build_ids()
    });
}

fn found(rename: &str, edit: fn(&Recording) -> Recording) {
    let case = Case::new(BY_PROBE);
    case.run(rename);
    case.save("edited.data", &edit(&case.recording));
    case.profile("--binary other --perf edited.data").assert_same(&case.clean(""));
}

cases! { flat_as_llvm:
    linked_by_gnu_ld("$CC $LINE -fuse-ld=bfd calls.c -o app");
    linked_by_gnu_ld_with_code_in_the_first_segment("$CC $LINE -fuse-ld=bfd -Wl,-z,noseparate-code calls.c -o app");
    linked_by_mold("$CC $LINE -fuse-ld=mold calls.c -o app");
    linked_by_mold_with_probes("$CC $PROBE -fuse-ld=mold calls.c -o app");
    linked_statically("$CC $LINE -static calls.c -o app");
    linked_as_static_pie("$CC $LINE -static-pie calls.c -o app");
    linked_with_a_short_build_id("$CC $LINE -Wl,--build-id=fast calls.c -o app");
    linked_without_a_build_id("$CC $LINE -Wl,--build-id=none calls.c -o app");
}

fn flat_as_llvm(build: &str) {
    let case = Case::new(build);
    let recording = case.recording.without_stacks();
    let [ours, llvms] = [case.ours(&recording, ""), case.llvms(&recording, "")];
    ours.assert_same(&llvms);
}

#[test]
fn several_executable_segments() {
    let case = Case::new(
        r#"sed 's/^NOINLINE unsigned shared/__attribute__((section("far"))) &/' calls.c > far.c
           $CC $PROBE far.c -Wl,--section-start=far=0x800000 -o app
           [ $(readelf -lW app | grep -c 'LOAD.*R E') -ge 2 ]"#,
    );
    let profile = case.clean(FLAT);
    for function in ["shared", "from_left", "main"] {
        assert!(profile.sum_in(function, Aspect::Body) > 0, "{function}");
    }
    // The code after a sample's newest branch is not counted, so there are a few more calls than entries.
    let entered = profile.sum_in("shared", Aspect::Head) as f64 / profile.calls_to("shared") as f64;
    assert!((0.9..=1.0).contains(&entered), "{entered}");
    case.assert_blocks_sum_to(&case.clean(""), &profile);
}

cases! { large_pages:
    pages_of_16k(0x4000);
    pages_of_64k(0x10000);
}

/// The kernel maps whole pages, so the mapping begins before the segment.
fn large_pages(page: u64) {
    let case =
        Case::new("echo 'const char padding[0x5000] = {1};' > padding.c; $CC $ARM $PROBE calls.c padding.c -o app");
    let app = case.recording.mapping("app");
    let early = app.offset % page;
    assert!(early > 0);
    case.assert_same_as_clean(&case.recording.edit_mappings(|mapping| {
        if mapping.path == app.path {
            let length = (app.length + early).next_multiple_of(page);
            *mapping = Mapping { start: app.start - early, offset: app.offset - early, length, ..app.clone() };
        }
    }));
}

cases! { huge_pages:
    text_remapped_onto_anonymous_huge_pages("//anon");
    text_remapped_onto_hugetlb_pages("/anon_hugepage (deleted)");
}

fn huge_pages(path: &str) {
    let case = Case::new(BY_PROBE);
    let app = case.recording.mapping("app");
    let anonymous = Mapping { path: path.into(), offset: app.start, ..app };
    let [before, after] = case.recording.split();
    case.assert_same_as_clean(&before.with([Record::Map(anonymous)]).then(&after.only_samples()));
}

#[test]
fn anonymous_code_is_taken_for_the_binary_unless_another_program_is_mapped() {
    let case = Case::new(BY_PROBE);
    let app = case.recording.mapping("app");
    let all_moved = case.recording.renamed("//anon").without_build_ids();
    case.assert_same_as_clean(&all_moved);
    let interpreter = Mapping { path: "/usr/bin/python".into(), start: 0x40_0000, ..app };
    case.save(
        "jit.data",
        &all_moved.without_samples().with([Record::Map(interpreter)]).then(&all_moved.only_samples()),
    );
    case.assert_error("profgen --binary app --perf jit.data", &["jit.data", "most are in //anon"]);
}

#[test]
fn samples_of_another_build_are_left_out_and_counted() {
    let case = Case::new(TWO_BUILDS);
    case.profile("--binary app --perf old.data --perf perf.data").assert_same(&case.clean(""));
    let stats = case.stats("--binary app --perf old.data --perf perf.data");
    assert!(stats["binaries"][0]["samples"]["unused"]["other_build"].as_u64().unwrap() > 700, "{stats}");
}

#[test]
fn only_another_build_is_an_error_that_shows_both_ids() {
    let case = Case::new(TWO_BUILDS);
    let [ours, theirs] = ["app", "old/app"]
        .map(|name| build_id(&case, name).iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    case.assert_error("profgen --binary app --perf old.data", &[&ours, &theirs]);
}

#[test]
fn without_build_ids_another_build_is_told_by_its_code() {
    let case = Case::new(TWO_BUILDS);
    case.save("anonymous.data", &case.recording.without_build_ids());
    case.profile("--binary app --perf anonymous.data").assert_same(&case.clean(""));
    case.assert_error("profgen --binary old/app --perf anonymous.data", &["old/app", "build"]);
}

#[test]
fn without_build_ids_a_process_of_another_build_adds_nothing() {
    let case = Case::new(TWO_BUILDS);
    let old = Recording::parse(&case.read("old.data")).as_process(11);
    case.assert_same_as_clean(&case.recording.then(&old.renamed("/old/app")).without_build_ids());
}

cases! { library:
    a_linked_library("$CC $LINE relay.c ./libwork.so -o app");
    a_library_opened_at_run_time("$CC $LINE plugin_host.c -o app");
}

fn library(link: &str) {
    let case = Case::new(&format!("{LIBRARY}; {link}"));
    case.save("flat.data", &case.recording.without_stacks());
    let arguments = "--binary libwork.so --perfdata flat.data";
    case.profile(arguments).assert_same(&case.llvm_profile(arguments));
}

#[test]
fn several_binaries_give_a_profile_each_or_one_for_all() {
    let case = Case::new(&format!("{LIBRARY}; $CC $LINE relay.c ./libwork.so -o app"));
    for options in ["", FLAT] {
        let run = format!("profgen --perf perf.data {options}");
        case.run(&format!(
            "{run} --binary app --binary libwork.so -o each/; {run} --binary app; {run} --binary libwork.so"
        ));
        for name in ["app.prof", "libwork.so.prof"] {
            assert!(case.read(name) == case.read(&format!("each/{name}")), "{name}");
        }
        case.run(&format!("{run} --binary app --binary libwork.so -o all.prof"));
        case.run("llvm-profdata-22 merge --sample app.prof libwork.so.prof -o merged.prof");
        assert_eq!(case.load("all.prof").by_function(), case.load("merged.prof").by_function());
    }
}

#[test]
fn a_binary_without_samples_among_several_is_skipped() {
    let case = Case::new(BY_LINE);
    let run = "profgen --perf perf.data --binary idle --binary app";
    case.run("$CC $LINE twins.c -o idle; mkdir each; profgen --perf perf.data --binary app");
    for (output, written) in [("each", "each/app.prof"), ("all.prof", "all.prof")] {
        let messages = case.messages(&format!("{run} -o {output}"));
        assert!(messages.contains("warning: idle has no usable samples") && messages.contains(written), "{messages}");
        assert!(case.read(written) == case.read("app.prof"));
    }
    assert_eq!(case.run("ls each"), "app.prof\n");
}

#[test]
fn a_library_of_another_build_is_an_error_among_several_binaries() {
    let case = Case::new(&format!("{LIBRARY}; $CC $LINE relay.c ./libwork.so -o app"));
    case.run(&format!("{LIBRARY} -Os"));
    case.save("anonymous.data", &case.recording.without_build_ids());
    for (recording, cause) in [("perf.data", "another build of libwork.so"), ("anonymous.data", "code of libwork.so")] {
        case.assert_error(&format!("profgen --binary app --binary libwork.so --perf {recording}"), &[cause]);
    }
}

#[test]
fn two_builds_may_be_given_together() {
    let case = Case::new(TWO_BUILDS);
    case.save("anonymous.data", &case.recording.without_build_ids());
    for (recordings, is_skipped) in
        [("perf.data", true), ("anonymous.data", true), ("perf.data --perf old.data", false)]
    {
        let messages = case.messages(&format!("profgen --binary app --binary old/app --perf {recordings}"));
        assert_eq!(messages.contains("old/app has no usable samples"), is_skipped, "{messages}");
        assert!(!["another build", " 0 counts", "-funique"].iter().any(|it| messages.contains(it)), "{messages}");
    }
}

#[test]
fn a_program_is_suggested_before_a_somewhat_busier_library() {
    let case = Case::new(BY_LINE);
    let [few, most, more] = case.recording.split();
    let library = most.then(&more.only_samples()).renamed("/lib/libc.so.6").as_process(7);
    case.save("both.data", &few.then(&library));
    assert!(case.run("profgen inspect both.data").contains("--binary /opt/app"));
    case.assert_error("$CC twins.c -o twins; profgen --binary twins --perf both.data", &["/opt/app"]);
}

#[test]
fn the_object_with_most_samples_is_named() {
    let case = Case::new(&format!("{LIBRARY}; $CC $LINE relay.c ./libwork.so -o app"));
    let messages = case.messages("profgen --binary app --perf perf.data");
    assert!(messages.contains("libwork.so"), "{messages}");
}

#[test]
fn a_namesake_in_another_folder_is_not_the_binary() {
    let case = Case::new(BY_LINE);
    let mut both = case.recording.then(&case.recording.as_process(11).renamed("/other/app"));
    both.build_ids.push(("/other/app".into(), vec![7; 20]));
    case.assert_same_as_clean(&both);
}

#[test]
fn many_local_functions_of_one_name_keep_their_probes() {
    let case = Case::new(
        r#"CC="$CC $PROBE -fno-unique-internal-linkage-names"
           for n in $(seq 6); do $CC -DSECOND -Dsecond=second$n -c locals.c -o $n.o; done
           $CC -DSECOND -c locals.c -o second.o; $CC locals.c [1-3].o second.o [4-6].o -o app"#,
    );
    let profile = case.clean(FLAT);
    let entered = profile.sum_in("helper", Aspect::Head) as f64 / profile.calls_to("helper") as f64;
    assert!((0.9..=1.0).contains(&entered), "{entered}");
}

#[test]
fn a_copy_that_patchelf_rewrote_is_found_at_its_addresses() {
    let case = Case::new(
        "$CC $LINE -no-pie calls.c -o linked; strip linked -o app; patchelf --set-rpath $(printf /x%.0s {1..3000}) app
         offset() { readelf -lW $1 | awk '/LOAD.*R E/ { print $2 }'; }; [ $(offset app) != $(offset linked) ]",
    );
    let expected = case.clean("--debug-binary linked");
    assert!(expected.sum_in("main", Aspect::Body) > 0);
    case.profile("--binary linked --perf perf.data").assert_same(&expected);
}

cases! { moved_in_the_file:
    a_program_moved_by_a_page("$CC $LINE -no-pie calls.c -o app", 0x1000);
    a_movable_program_moved_by_a_page("$CC $LINE -static-pie calls.c -o app", 0x1000);
    a_movable_program_moved_back("$CC $LINE -static-pie calls.c -o app", -0x1000);
    a_movable_program_moved_far("$CC $LINE calls.c -o app", 0x20_0000);
}

fn moved_in_the_file(build: &str, distance: i64) {
    let case = Case::new(build);
    case.assert_same_as_clean(&case.recording.edit_mappings(|mapping| {
        if mapping.path == "/opt/app" {
            mapping.offset = mapping.offset.strict_add_signed(distance);
        }
    }));
}

#[test]
fn a_debug_file_for_other_addresses_is_refused() {
    let case = Case::new(BY_LINE);
    case.run("strip app -o stripped; objcopy --change-addresses 0x100000 stripped moved 2> /dev/null");
    case.assert_error("profgen --binary moved --debug-binary app --perf perf.data", &["moved", "as it was linked"]);
}

#[test]
fn the_remedy_for_a_binary_from_bolt_works() {
    let bolt = "$CC $LINE -Wl,-q calls.c -o plain; llvm-bolt-22 plain -o app";
    for options in ["", "--debug-binary plain"] {
        let command = format!("profgen --binary app --perf perf.data {options}");
        Case::new(bolt).assert_error(&command, &["BOLT", "-update-debug-sections"]);
    }
    let profile = Case::new(&format!("{bolt} -update-debug-sections")).clean(FLAT);
    assert!(profile.calls_to("from_left") > profile.calls_to("from_right"), "{}", profile.text);
}

#[test]
fn the_command_that_inspect_prints_runs_for_any_name() {
    let case = Case::new(BY_LINE);
    for name in [r"$'caf\xe9'", r"$'a\nb\'\\'", "./-x", "./@x", "'a b$c'"] {
        case.run(&format!(
            r#"rm -f *.prof; cp perf.data {name}.data
               command=$(profgen inspect {name}.data | sed -n 's,^To make a profile: ,,; s,/opt/app,app,p' | tail -1)
               eval "$command"; [ -s app.prof ]"#
        ));
    }
}
