/* Code that is entered, read or depended on in ways that its jumps do not show. `long f(long)`, run by entered.c. */
        .intel_syntax noprefix

#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
/* A branch and a read, so that the function is copied. rax is 10 after it. */
#define START test rdi, rdi; js 8f; mov rax, [rip + ten]; 8:

        .text
/* The table has no bound, and its second entry lies in a cold part that keeps no frame. */
FUNCTION(past_cold)
        START
        lea rdx, [rip + 9f]
        movsxd rcx, dword ptr [rdx + rdi * 4]
        add rcx, rdx
        jmp rcx
1:      add rax, 1000
        add rax, 1000
3:      add rax, 3000
        jmp 4f
4:      ret
END(past_cold)
        .pushsection .text.unlikely, "ax"
        .cfi_startproc
2:      inc rax
        ret
        .cfi_endproc
        .section .rodata
9:      .long 1b - 9b, 2b - 9b, 3b - 9b
        .popsection

/* Threaded code: the labels are distances from the first, and go through memory. */
FUNCTION(threaded)
        START
        lea rdx, [rip + 9f]
        movsxd rcx, dword ptr [rdx + rdi * 4]
        lea rdx, [rip + 1f]
        add rcx, rdx
        call remember
        jmp [rip + label]
1:      add rax, 1000
2:      add rax, 2000
3:      add rax, 3000
        jmp 4f
4:      ret
END(threaded)
        .pushsection .rodata
9:      .long 0, 2b - 1b, 3b - 1b
        .popsection

FUNCTION(remember)
        mov [rip + label], rcx
        ret
END(remember)

/* As -fsplit-stack's __morestack does, the callee goes on one byte after its return address. */
FUNCTION(skip_one)
        mov rcx, [rsp]
        inc rcx
        call rcx
        ret
END(skip_one)

FUNCTION(split)
        START
        cmp rdi, 1
        jb 1f
        call skip_one
        ret
1:      add rax, 1000
        jmp 4f
4:      ret
END(split)

/* The handler of SIGTRAP returns. */
FUNCTION(trapped)
        START
        cmp rdi, 1
        jb 1f
        int3
1:      add rax, 1000
        jmp 4f
4:      ret
END(trapped)

/* xgetbv faults unless ecx is 0 or 1. */
FUNCTION(implicit)
        START
        lea r8, [rip + ten]
        xor ecx, ecx
        cmp rax, [r8]
        lea rax, [rax + rdx]
        xgetbv
        mov ecx, 1
        and eax, ecx
        jmp 4f
4:      ret
END(implicit)

/* The table's second entry is another function, which needs rcx. */
FUNCTION(shared)
        START
        lea r8, [rip + ten]
        mov ecx, 7
        and edi, 1
        cmp rax, [r8]
        lea r8, [rip + 9f]
        movsxd r9, dword ptr [r8 + rdi * 4]
        add r9, r8
        jmp r9
1:      mov ecx, 1
        add rax, rcx
        ret
END(shared)
FUNCTION(sharing)
.Lsharing:
        add rax, rcx
        ret
END(sharing)
        .pushsection .rodata
9:      .long 1b - 9b, .Lsharing - 9b
        .popsection

/* Data follows a system call that ends the process, and reads as moves and a return. */
#define WITH_DATA(name, ...) \
FUNCTION(name); START; js 1f; lea rdx, [rip + name##_data]; movzx eax, byte ptr [rdx + rdi]; ret; \
1: mov eax, 60; syscall; __VA_ARGS__; .byte 0xb8, 1, 2, 3, 4, 0xb9, 5, 6, 7, 8, 0xeb, 0, 0xc3
WITH_DATA(unnamed, END(unnamed); unnamed_data:)
WITH_DATA(named, .type named_data, @object; .size named_data, 13; named_data:)
END(named)

        .data
ten:    .quad 10
label:  .quad 0

        .section .note.GNU-stack, "", @progbits
