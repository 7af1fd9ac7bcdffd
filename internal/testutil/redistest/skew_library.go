package redistest

import (
	"debug/elf"
	"encoding/binary"
)

// The library that Skew preloads is so small that it is written out here, and the tests need no C
// compiler. It is one page, which holds these parts.
const (
	dynamicAt = 0x100
	hashAt    = 0x180
	symbolsAt = 0x1a0
	namesAt   = 0x200
	skewAt    = 0x240 // the seconds to add, as an int64
	codeAt    = skewAt + 8
	pageSize  = 0x1000
)

const (
	symbolNames = "\x00gettimeofday\x00time\x00"

	// Each function makes its system call, and adds the number at skewAt to the seconds.
	gettimeofdayCode = "\xb8\x60\x00\x00\x00" + // mov eax, SYS_gettimeofday
		"\x0f\x05" + // syscall
		"\x48\x8b\x15\xea\xff\xff\xff" + // mov rdx, [rip-22]
		"\x48\x01\x17" + // add [rdi], rdx
		"\xc3" // ret
	timeCode = "\xb8\xc9\x00\x00\x00" + // mov eax, SYS_time
		"\x0f\x05" + // syscall
		"\x48\x03\x05\xd8\xff\xff\xff" + // add rax, [rip-40]
		"\x48\x85\xff\x74\x03" + // test rdi, rdi; jz +3
		"\x48\x89\x07" + // mov [rdi], rax
		"\xc3" // ret
)

// skewLibrary returns an ELF shared object for amd64 that replaces gettimeofday and time.
func skewLibrary() []byte {
	image := make([]byte, pageSize)
	put := func(at int, part any) { _, _ = binary.Encode(image[at:], binary.LittleEndian, part) } // each part fits
	function := func(name uint32, at int) elf.Sym64 {
		return elf.Sym64{Name: name, Info: elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC), Shndx: 1, Value: uint64(at)}
	}

	put(0, elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 3,
	})
	// The page is mapped twice. The loader writes to the second copy, so the first stays the
	// file's own, and shows every change to the file.
	const code, data = uint32(elf.PF_R | elf.PF_X), uint32(elf.PF_R | elf.PF_W)
	put(64, []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: code, Filesz: pageSize, Memsz: pageSize, Align: pageSize},
		{Type: uint32(elf.PT_LOAD), Flags: data, Vaddr: pageSize, Filesz: pageSize, Memsz: pageSize, Align: pageSize},
		{Type: uint32(elf.PT_DYNAMIC), Flags: data, Off: dynamicAt, Vaddr: pageSize + dynamicAt, Filesz: hashAt - dynamicAt, Memsz: hashAt - dynamicAt, Align: 8},
	})
	put(dynamicAt, []elf.Dyn64{
		{Tag: int64(elf.DT_HASH), Val: hashAt},
		{Tag: int64(elf.DT_SYMTAB), Val: symbolsAt},
		{Tag: int64(elf.DT_SYMENT), Val: elf.Sym64Size},
		{Tag: int64(elf.DT_STRTAB), Val: namesAt},
		{Tag: int64(elf.DT_STRSZ), Val: uint64(len(symbolNames))},
	})
	put(hashAt, []uint32{1, 3, 1, 0, 2, 0}) // one bucket and three symbols; its chain goes from symbol 1 to 2
	put(symbolsAt, []elf.Sym64{{}, function(1, codeAt), function(14, codeAt+len(gettimeofdayCode))})
	copy(image[namesAt:], symbolNames)
	copy(image[codeAt:], gettimeofdayCode+timeCode)
	return image
}
