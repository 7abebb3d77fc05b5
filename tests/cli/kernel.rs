//! An emulated kernel and module: a static program's samples, moved to kernel addresses, against files
//! that hold the code as it was before being patched at boot.

use crate::support::{Aspect, Case, Event, FLAT, KERNEL_FRAMES, Mapping, Profile, RAW, Record, Recording, build_id};

const PROGRAM_TEXT: u64 = 0x100_0000;
const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;
const RANDOMIZED: u64 = KERNEL_TEXT + 0x1b20_0000;
const MODULE_TEXT: u64 = 0xffff_ffff_c012_3000;
const MODULE: &str = "/lib/modules/6.12.0/kernel/work.ko";

cases! { same_counts:
    a_kernel_at_its_link_address("$LINE", "vmlinux", "[kernel.kallsyms]_text", KERNEL_TEXT, "");
    a_randomized_kernel("$LINE", "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED, "");
    a_randomized_kernel_located_by_stext("$LINE", "vmlinux", "[kernel.kallsyms]_stext", RANDOMIZED, "");
    a_kernel_with_the_kernel_option("$LINE", "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED, "--kernel");
    a_kernel_by_probe("$PROBE", "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED, "");
    a_module("$LINE", "work.ko", MODULE, MODULE_TEXT, "");
    a_module_with_dwarf_4("$LINE -gdwarf-4", "work.ko", MODULE, MODULE_TEXT, "");
    a_module_by_probe("$PROBE", "work.ko", MODULE, MODULE_TEXT, "");
    a_module_named_in_brackets("$LINE", "work.ko", "[work]", MODULE_TEXT, "");
}

fn same_counts(flags: &str, file: &str, path: &str, start: u64, options: &str) {
    let case = Case::new(&format!("./build-kernel {flags}"));
    let recording = in_kernel(&case, file, path, start);
    case.save("with-ids.data", &recording);
    case.save("without-ids.data", &recording.without_build_ids());
    // Totals count bytes, and a return is shorter than the jump that it replaced.
    let counts = |profile: Profile| profile.without(Aspect::Total);
    for data in ["with-ids.data", "without-ids.data"] {
        counts(case.profile(&format!("--binary {file} --perf {data} {options} {FLAT}")))
            .assert_same(&counts(case.clean(FLAT)));
    }
    let contexts = case.profile(&format!("--binary {file} --perf with-ids.data {options} {RAW}"));
    assert!(contexts.call_paths().contains("kernel_main key_turned_on"), "{}", contexts.text);
    assert_eq!(contexts.by_function(), case.clean(RAW).by_function());
}

cases! { indirect_calls:
    a_kernels_retpolines("", "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED);
    a_kernels_calls_that_were_patched_back("1", "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED);
    a_modules_retpolines("", "work.ko", MODULE, MODULE_TEXT);
    a_modules_calls_that_were_patched_back("1", "work.ko", MODULE, MODULE_TEXT);
}

fn indirect_calls(patch: &str, file: &str, path: &str, start: u64) {
    let case = Case::new(&format!("PATCH_THUNKS={patch} ./build-kernel $LINE -DINDIRECT -mretpoline-external-thunk"));
    case.save("kernel.data", &in_kernel(&case, file, path, start));
    let flat = case.profile(&format!("--binary {file} --perf kernel.data {FLAT}"));
    let [indirect, direct] = ["alternative", "key_turned_off"].map(|name| flat.calls_to(name) as f64);
    assert!((indirect / direct - 1.0).abs() < 0.15, "{}", flat.text);
    let contexts = case.profile(&format!("--binary {file} --perf kernel.data {RAW}"));
    assert!(contexts.call_paths().contains("kernel_main alternative"), "{}", contexts.text);
}

cases! { another_build:
    another_kernel_is_refused("vmlinux", "[kernel.kallsyms]_text", RANDOMIZED);
    another_module_is_refused("work.ko", MODULE, MODULE_TEXT);
}

fn another_build(file: &str, path: &str, start: u64) {
    let case = Case::new("./build-kernel $LINE");
    case.save("kernel.data", &in_kernel(&case, file, path, start).without_build_ids());
    let profgen = format!("profgen --binary {file} {FLAT}");
    case.run(&format!("{profgen} --perf kernel.data --skip-symbolization -o raw; {profgen} --up raw"));
    case.run("./build-kernel $LINE -O0");
    case.assert_error(&format!("{profgen} --perf kernel.data"), &[file, "fit"]);
    case.assert_error(&format!("{profgen} --up raw"), &[file, "fit"]);
}

#[test]
fn timer_samples_of_another_kernel_are_refused() {
    let case = Case::new("./build-kernel $LINE");
    // One sample on each instruction that the running code has.
    let code = case.code();
    let mut addresses = code.instructions.iter().map(|it| it.address + (RANDOMIZED - PROGRAM_TEXT)).cycle();
    let recording = in_kernel(&case, "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED)
        .edit_samples(|sample| sample.ip = addresses.next().unwrap());
    case.save(
        "timer.data",
        &Recording { events: vec![Event::timer()], ..recording }.without_build_ids().without_stacks(),
    );
    case.run("profgen --binary vmlinux --perf timer.data; ./build-kernel $LINE -O0");
    case.assert_error("profgen --binary vmlinux --perf timer.data", &["vmlinux", "fit"]);
}

#[test]
fn kernel_samples_ask_for_vmlinux() {
    let case = Case::new("./build-kernel $LINE");
    case.save("kernel.data", &in_kernel(&case, "vmlinux", "[kernel.kallsyms]_text", RANDOMIZED));
    case.assert_error("profgen --binary app --perf kernel.data", &["vmlinux"]);
}

fn in_kernel(case: &Case, file: &str, path: &str, start: u64) -> Recording {
    let is_kernel = file == "vmlinux";
    // For the kernel, perf puts the address of the symbol that ends the name where the offset would be.
    let offset = if is_kernel { start } else { 0 };
    let mapping =
        Mapping { pid: u32::MAX, start, length: 0x1000, offset, executable: true, path: path.into(), build_id: None };
    let samples =
        case.recording.only_samples().moved(start - PROGRAM_TEXT).edit_samples(|it| it.stack[0] = KERNEL_FRAMES);
    let build_ids = vec![(if is_kernel { "[kernel.kallsyms]" } else { path }.into(), build_id(case, file))];
    Recording { records: vec![Record::Map(mapping)], build_ids, ..samples.clone() }.then(&samples)
}

cases! { behind_stubs:
    an_aarch64_module_starts_after_its_stubs("6.12.0", 84);
    linux_6_1_has_a_second_stub_for_ftrace("6.1.0-18-arm64", 96);
}

/// Five distinct calls leave the module, for which the loader reserves six stubs of 12 bytes.
fn behind_stubs(release: &str, text_offset: u64) {
    let case = Case::new(&format!(
        r#"cat > work.c << 'END'
volatile unsigned sink;
__attribute__((noinline)) void rare(unsigned x) {{ sink += x; }}
__attribute__((noinline)) void usual(unsigned x) {{ sink ^= x; }}
void _start(void) {{
  for (unsigned i = 0; i < 50000; i++)
    if (i % 8) usual(i); else rare(i);
  __asm__ volatile("mov x8, 94; mov x0, 0; svc 0");
}}
END
cat > rest.s << 'END'
.section .text.unlikely, "ax"; bl a; bl b; bl a; b a; bl c; bl d
.section .init.text, "ax"; bl e
.section .modinfo, "a"; .asciz "vermagic={release} SMP"
END
echo 'SECTIONS {{ .plt 0 : {{ BYTE(0) }} .init.plt 0 : {{ BYTE(0) }} .text.ftrace_trampoline 0 : {{ BYTE(0) }}
  .text 0 : {{ *(.text) }} }}' > module.lds
$CC $ARM $LINE -c work.c rest.s
ld.lld-22 -Ttext={PROGRAM_TEXT:#x} work.o -o app
aarch64-linux-gnu-ld -r --build-id -T module.lds work.o rest.o -o work.ko"#
    ));
    let recording = in_kernel(&case, "work.ko", MODULE, MODULE_TEXT + text_offset);
    case.save("module.data", &recording.edit_mappings(|mapping| mapping.start = MODULE_TEXT));
    case.profile(&format!("--binary work.ko --perf module.data {FLAT}")).assert_same(&case.clean(FLAT));
}
