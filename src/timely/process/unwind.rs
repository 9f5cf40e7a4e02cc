//! Walks a copy of a thread's stack, with the unwind tables of the files that are mapped.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64 as Registers, UnwinderX86_64};
use framehop::{Error, ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ReadCache, ReadRef};

use super::operator::Memory;
use super::raw::interrupt::{STACK_BYTES, Snapshot};

const FRAMES: usize = 256;
/// Stands for a base pointer that is not known. Nothing can be read there.
const UNKNOWN: u64 = 1 << 62;

/// A line of `/proc/self/maps`.
#[derive(Clone, PartialEq)]
struct Mapping {
    range: Range<u64>,
    is_code: bool,
    offset: u64,
    path: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let fields = Vec::from_iter(line.splitn(6, ' '));
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.first()?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_code: fields.get(1)?.contains('x'),
            offset: hex(fields.get(2)?)?,
            path: fields.get(5).map_or("", |path| path.trim()).into(),
        })
    }

    fn module(&self, memory: &Memory) -> Option<Module<Vec<u8>>> {
        if self.path == "[vdso]" {
            return self.module_from(
                &memory.read(self.range.start, self.range.end - self.range.start)[..],
            );
        }
        // A deploy may have replaced the executable, which can still be read under this name.
        let executable = Path::new("/proc/self/exe");
        let is_executable = executable.read_link().is_ok_and(|path| path == Path::new(&self.path));
        let file =
            File::open(if is_executable { executable } else { Path::new(&self.path) }).ok()?;
        self.module_from(&ReadCache::new(file))
    }

    fn module_from<'a>(&self, data: impl ReadRef<'a>) -> Option<Module<Vec<u8>>> {
        let file = ElfFile64::<NativeEndian, _>::parse(data).ok()?;
        let range =
            |name| file.section_by_name(name).map(|at| at.address()..at.address() + at.size());
        let bytes = |name| Some(file.section_by_name(name)?.data().ok()?.to_vec());
        let text = file.section_by_name(".text")?;
        let text_start = (self.range.start + text.file_range()?.0).checked_sub(self.offset)?;
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: bytes(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: bytes(".eh_frame_hdr"),
            ..Default::default()
        };
        let base = text_start.checked_sub(text.address())?;
        Some(Module::new(self.path.clone(), self.range.clone(), base, sections))
    }
}

/// How a walk ended.
enum End {
    /// At the thread's first frame, or as far as the copy goes.
    Whole,
    Lost,
    /// This frame, the last that was found, is based on the base pointer.
    NeedsBase(FrameAddress, Registers),
}

#[derive(Default)]
pub(super) struct Unwinder {
    mappings: Vec<Mapping>,
    /// Those that `tables` has.
    loaded: Vec<Mapping>,
    tables: UnwinderX86_64<Vec<u8>>,
    cache: CacheX86_64,
}

impl Unwinder {
    pub fn read_mappings(&mut self) -> Option<()> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let mappings =
            Vec::from_iter(String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse));
        if !self.loaded.iter().all(|loaded| mappings.contains(loaded)) {
            *self = Self::default();
        }
        self.mappings = mappings;
        Some(())
    }

    pub fn end_of_mapping(&self, address: u64) -> Option<u64> {
        self.mappings
            .iter()
            .find(|mapping| mapping.range.contains(&address))
            .map(|found| found.range.end)
    }

    /// Makes sure of the tables for the code at `address`.
    fn load(&mut self, address: u64, memory: &Memory) -> Option<()> {
        let has_it = |mapping: &&Mapping| mapping.is_code && mapping.range.contains(&address);
        if self.loaded.iter().find(has_it).is_none() {
            let mapping = self.mappings.iter().find(has_it)?;
            self.tables.add_module(mapping.module(memory)?);
            self.loaded.push(mapping.clone());
        }
        Some(())
    }

    /// Return addresses, innermost first, as far as they are sure. The first is made to look like one.
    pub fn walk(&mut self, snapshot: &Snapshot, memory: &Memory) -> Vec<usize> {
        let Snapshot { ip, sp, bp, .. } = *snapshot;
        let (mut addresses, registers) =
            (Vec::new(), Registers::new(ip, sp, bp.unwrap_or(UNKNOWN)));
        let first = FrameAddress::from_instruction_pointer(ip);
        let End::NeedsBase(frame, mut registers) =
            self.walk_from(first, registers, snapshot, memory, &mut addresses)
        else {
            return addresses;
        };
        // Linux does not give a waiting thread's base pointer. It points just past the function's locals
        // and saved registers. The locals are skipped unread, since they may hold stale frames.
        let code = memory.read(frame.address().saturating_sub(CODE_BYTES), CODE_BYTES);
        let saved = local_bytes(&code).map(|locals| (registers.sp() + locals).next_multiple_of(16));
        for base in saved.into_iter().flat_map(|saved| (saved..saved + 96).step_by(16)) {
            registers.set_bp(base);
            let mut rest = Vec::new();
            let end = self.walk_from(frame, registers, snapshot, memory, &mut rest);
            let follows_call = |address: &usize| ends_in_call(&memory.read(*address as u64 - 7, 7));
            if matches!(end, End::Whole) && rest.len() > 2 && rest[1..3].iter().all(follows_call) {
                addresses.extend(&rest[1..]);
                break;
            }
        }
        addresses
    }

    fn walk_from(
        &mut self,
        mut frame: FrameAddress,
        mut registers: Registers,
        Snapshot { start, words, .. }: &Snapshot,
        memory: &Memory,
        addresses: &mut Vec<usize>,
    ) -> End {
        let mut read = |address: u64| {
            words.get((address.wrapping_sub(*start) / 8) as usize).copied().ok_or(())
        };
        while addresses.len() < FRAMES {
            if self.load(frame.address_for_lookup(), memory).is_none() {
                return End::Lost;
            }
            addresses.push(frame.address_for_lookup() as usize + 1);
            let before = registers;
            match self.tables.unwind_frame(frame, &mut registers, &mut self.cache, &mut read) {
                Ok(caller) => match caller.and_then(FrameAddress::from_return_address) {
                    Some(caller) => frame = caller,
                    None => return End::Whole,
                },
                Err(Error::CouldNotReadStack(at)) if at.abs_diff(UNKNOWN) < STACK_BYTES => {
                    return End::NeedsBase(frame, before);
                }
                Err(Error::CouldNotReadStack(_)) if 8 * words.len() as u64 == STACK_BYTES => break,
                Err(_) => return End::Lost,
            }
        }
        End::Whole
    }
}

/// How far back a function's start is looked for.
const CODE_BYTES: u64 = 32 << 10;

/// The room that a function takes for its locals, from its code up to the present instruction.
fn local_bytes(code: &[u8]) -> Option<u64> {
    const MOV_RBP_RSP: [u8; 3] = [0x48, 0x89, 0xe5];
    let start = code.windows(3).rposition(|bytes| bytes == MOV_RBP_RSP)?;
    let prologue = &code[start..code.len().min(start + 64)];
    // Two forms of `sub rsp`. A large frame is taken a page at a time.
    let taken = (0..prologue.len()).map(|at| match prologue[at..] {
        [0x48, 0x83, 0xec, bytes, ..] => u64::from(bytes),
        [0x48, 0x81, 0xec, a, b, c, d, ..] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => 0,
    });
    Some(taken.sum())
}

/// Whether these seven bytes can end in a `call`: a direct one, or one through a register or memory.
fn ends_in_call(code: &[u8]) -> bool {
    let is_indirect = |length: usize| code[7 - length] == 0xff && code[8 - length] >> 3 & 7 == 2;
    code.len() == 7 && (code[2] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(is_indirect))
}
