//! A binary's instructions as llvm-objdump sees them, at the addresses where they ran.

use object::{Object, ObjectSegment};

use super::{Case, Recording};

pub struct Instruction {
    pub address: u64,
    pub function: String,
    pub text: String,
}

impl Instruction {
    pub fn is_return(&self) -> bool {
        self.text.starts_with("ret")
    }
}

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// Runtime address minus the address in the file.
    pub bias: u64,
}

impl Code {
    pub(super) fn new(case: &Case, name: &str) -> Code {
        let bytes = case.read(name);
        let mapping = case.recording.mapping(name);
        let file = object::File::parse(&*bytes).unwrap();
        let segment = file
            .segments()
            .find(|segment| segment.permissions().executable() && segment.file_range().0 & !0xfff == mapping.offset)
            .unwrap();
        let bias = mapping.start - (segment.address() & !0xfff);

        let mut instructions = Vec::new();
        let mut function = "";
        let listing = case.run(&format!("llvm-objdump-22 -d --no-show-raw-insn -j .text {name}"));
        for line in listing.lines() {
            if let Some(label) = line.strip_suffix(">:") {
                function = label.split_once('<').unwrap().1;
            } else if let Some((address, text)) = line.trim().split_once(':')
                && let Ok(address) = u64::from_str_radix(address, 16)
            {
                let text = text.trim().to_owned();
                instructions.push(Instruction { address: address + bias, function: function.to_owned(), text });
            }
        }
        Code { instructions, bias }
    }

    pub fn function(&self, name: &str) -> Vec<&Instruction> {
        self.instructions.iter().filter(|instruction| instruction.function == name).collect()
    }

    pub fn at(&self, address: u64) -> Option<&Instruction> {
        self.index(address).map(|index| &self.instructions[index])
    }

    pub fn is_in(&self, function: &str, address: u64) -> bool {
        self.at(address).is_some_and(|instruction| instruction.function == function)
    }

    /// Whether this is one of a function's first two instructions, a return, or the instruction before a return.
    pub fn is_prologue_or_epilogue(&self, address: u64) -> bool {
        self.index(address).is_some_and(|index| {
            let all = &self.instructions;
            index < 2
                || all[index - 2].function != all[index].function
                || all[index..].iter().take(2).any(Instruction::is_return)
        })
    }

    /// The samples that llvm-profgen unwinds correctly: they stay in the binary and end in a function's body.
    pub fn plain_samples(&self, recording: &Recording) -> Recording {
        recording.filtered(|sample| {
            let inside = sample.branches.iter().all(|&(from, to)| self.at(from).is_some() && self.at(to).is_some());
            inside && !self.is_prologue_or_epilogue(sample.ip)
        })
    }

    fn index(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }
}

pub fn build_id(case: &Case, name: &str) -> Vec<u8> {
    object::File::parse(&*case.read(name)).unwrap().build_id().unwrap().unwrap().to_vec()
}
