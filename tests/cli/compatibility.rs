//! The ends of what is supported: the oldest clang, the oldest files, and the newest instructions.

mod released;

use crate::support::{Case, FLAT};

const OLDEST: &str = "clang-14 -O2 -g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

cases! { oldest_clang:
    the_oldest_clang_reads_profiles_by_line("$LINE");
    the_oldest_clang_reads_profiles_by_probe("$PROBE");
}

fn oldest_clang(flags: &str) {
    let case = Case::new(&format!("{OLDEST} {flags} calls.c -o app"));
    for options in ["", FLAT, "--format=text", "--compress-all-sections", "--gen-cs-nested-profile=0"] {
        case.run(&format!("profgen --binary app --perf perf.data {options}"));
        let code =
            case.run(&format!("{OLDEST} {flags} -Werror -fprofile-sample-use=app.prof calls.c -S -emit-llvm -o -"));
        let counts = code.split("\"function_entry_count\", i64 ").skip(1).map(|rest| rest.split(['}', ',']).next());
        let hot = counts.filter(|count| count.unwrap().parse::<i64>().unwrap() > 10).count();
        assert!(hot >= 5 && code.contains("branch_weights"), "{hot} hot functions with `{options}`");
    }
}

/// No emulator here runs APX, so only the instruction boundaries are checked.
#[test]
fn apx_instructions_have_their_lengths() {
    let case = Case::new(crate::support::BY_LINE);
    let instructions = [
        "movq %r16, 0x1234(%r17,%r30,8)",
        "movabsq $0x1122334455667788, %r20",
        "addw $0x1234, %r21w",
        "imulq %r18, %r19",
        "popcntq 8(%r22), %r23",
        "pushp %rbx",
        "push2p %r14, %r15",
        "addq $0x12345, 16(%r24), %rax",
        "addw $0x1234, %cx, %ax",
        "{nf} subl $3, %ecx",
        "shldq $5, %rax, %rbx, %rcx",
        "ccmpeq {dfv=zf} $0x12345, 0x100(%rip)",
        "ctestneb {dfv=} $1, %al",
        "ctestnel {dfv=} $1, (%rsp)",
        "negq %rax, %r25",
        "cfcmovbq (%r26), %rax",
        "setzue %al",
        "rorxq $3, %r27, %r28",
        "vpshufd $1, 64(%r29,%r31), %zmm1",
        "vaddps (%r16), %xmm1, %xmm2",
        "jmpabs $0x1122334455667788",
        "callq *%r16",
        "jmpq *(%r17,%r18,8)",
    ];
    case.write("apx.s", format!(".globl modern\nmodern:\n{}\nret\n", instructions.join("\n")));
    case.run("$CC -mapxf -shared -nostdlib apx.s -o apx.so");
    let addresses = |command: &str| -> Vec<String> {
        let listing = case.run(command);
        let labels = listing.lines().filter_map(|line| Some(line.trim_start().split_once(':')?.0));
        labels.filter(|label| u64::from_str_radix(label, 16).is_ok()).map(str::to_owned).collect()
    };
    let ours = addresses("profgen --binary apx.so --show-disassembly-only");
    assert_eq!(ours.len(), instructions.len() + 1);
    assert_eq!(ours, addresses("llvm-objdump-22 -d apx.so"));
}
