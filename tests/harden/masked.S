/* A bounds check on the first argument before each kind of access that a mask treats differently.
   table[i] is i + 1, and the first byte of line k of `lines` is k. Each function gives 0 out of bounds. */
        .intel_syntax noprefix

#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define CHECK xor eax, eax; lea rdx, [rip + table]; lea rcx, [rip + lines]; cmp rdi, [rip + count]; jae 9f
#define TRANSMIT shl eax, 6; movzx eax, byte ptr [rcx + rax]

        .text
FUNCTION(cleared)
        CHECK
        movzx eax, byte ptr [rdx + rdi]
        TRANSMIT
9:      ret
END(cleared)

/* Whether the entry is 3. r8 is free until it is set. */
FUNCTION(compared)
        CHECK
        cmp byte ptr [rdx + rdi], 3
        mov r8d, 0
        jne 9f
        movzx eax, byte ptr [rcx + 64]
9:      ret
END(compared)

/* The same, with no register to spare. */
FUNCTION(crowded)
        CHECK
        cmp byte ptr [rdx + rdi], 3
        jne 9f
        movzx eax, byte ptr [rcx + 64]
9:      ret
END(crowded)

/* The flags are in use at the read, whose address is made after they are set. */
FUNCTION(hoisted)
        CHECK
        test rsi, rsi
        lea r8, [rdx + rdi]
        movzx eax, byte ptr [r8]
        jz 1f
        TRANSMIT
1:
9:      ret
END(hoisted)

/* The flags are in use from the check on. */
FUNCTION(busy)
        CHECK
        movzx eax, byte ptr [rdx + rdi]
        adc eax, -1
        TRANSMIT
9:      ret
END(busy)

FUNCTION(vector)
        CHECK
        pinsrb xmm0, [rdx + rdi], 0
        pextrb eax, xmm0, 0
        TRANSMIT
9:      ret
END(vector)

/* Two reads, with a division between them that leaves the flags undefined. */
FUNCTION(divided)
        CHECK
        mov r8, rdx
        movzx r9d, byte ptr [r8 + rdi]
        mov edx, 0
        div rsi
        movzx eax, byte ptr [r8 + rdi]
        or eax, r9d
        TRANSMIT
9:      ret
END(divided)

/* Spectre v1.1: the store may overwrite the index that the read then uses. */
FUNCTION(stored)
        CHECK
        lea r8, [rip + notes]
        mov [r8 + rdi * 8], rsi
        mov rax, [rip + chosen]
        movzx eax, byte ptr [rdx + rax]
        TRANSMIT
9:      ret
END(stored)

/* The check is in a callee, whose `leave` gives the stack pointer a valid value again. */
        .type clamp, @function
clamp:  .cfi_startproc
        push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
        mov rbp, rsp
        .cfi_def_cfa_register rbp
        sub rsp, 16
        mov rax, rdi
        cmp rdi, [rip + count]
        jb 1f
        mov eax, 16
1:      leave
        .cfi_def_cfa rsp, 8
        ret
END(clamp)

FUNCTION(returned)
        call clamp
        lea rdx, [rip + table]
        lea rcx, [rip + lines]
        movzx eax, byte ptr [rdx + rax]
        TRANSMIT
        ret
END(returned)

/* The callee answers in the carry flag, which is in use at its read. */
        .type fetch, @function
fetch:  .cfi_startproc
        CHECK
        movzx eax, byte ptr [rdx + rdi]
9:      ret
END(fetch)

FUNCTION(flagged)
        call fetch
        adc eax, -1
        cmp eax, -1
        je 1f
        TRANSMIT
        ret
1:      xor eax, eax
        ret
END(flagged)

/* The read stands alone between two calls, with no room for a jump. */
        .type nothing, @function
nothing:
        .cfi_startproc
        ret
END(nothing)

FUNCTION(cramped)
        CHECK
        call nothing
        movzx eax, byte ptr [rdx + rdi]
        call nothing
        TRANSMIT
9:      ret
END(cramped)

#define OBJECT(name, size_) .type name, @object; .size name, size_; name:
        .data
OBJECT(count, 8)
        .quad 16
OBJECT(table, 17)
        .byte 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 0
        .p2align 3
OBJECT(notes, 128)
        .zero 128
OBJECT(chosen, 8)
        .quad 4
        .p2align 6
OBJECT(lines, 256 * 64)
        .set line, 0
        .rept 256
        .byte line
        .zero 63
        .set line, line + 1
        .endr

        .section .note.GNU-stack, "", @progbits
