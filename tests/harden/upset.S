/* Two rounds of a bounds check on the first argument, before code that the poison or a mask upsets.
   Each function returns the sum of what it read. */
        .intel_syntax noprefix

#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define LOOP lea rdx, [rip + table]; lea rcx, [rip + lines]; lea r11, [rip + notes]; xor r10d, r10d; push 2; 1:
#define CHECK cmp rdi, [rip + count]; jae 9f
#define TRANSMIT shl eax, 6; movzx eax, byte ptr [rcx + rax]; add r10d, eax
#define ALLOCATE(size) lea rax, [size + 23]; and rax, -16; sub rsp, rax
#define AGAIN 9: dec qword ptr [rsp]; jnz 1b; pop rax; mov eax, r10d; ret

        .text
/* The store's address is poisoned through r8, which is also the size that confines the second argument. */
FUNCTION(sized)
        LOOP
        mov r8d, 16
        lea r9, [r11 + rdi]
        CHECK
        mov byte ptr [r9 + r8], 1
        lea eax, [r8 - 1]
        and eax, esi
        movzx eax, byte ptr [rdx + rax]
        TRANSMIT
        AGAIN
END(sized)

/* The mask clears all of rax, whose upper part is the size. */
FUNCTION(partial)
        LOOP
        CHECK
        mov eax, 256
        mov al, [r11 + rdi]
        mov r8d, eax
        movzx eax, al
        TRANSMIT
        shr r8d, 8
        shl r8d, 4
        dec r8d
        and r8d, esi
        movzx eax, byte ptr [rdx + r8]
        TRANSMIT
        AGAIN
END(partial)

/* Each `alloca` takes a size from the stack pointer. Two poisoned sizes would add up to a valid one. */
FUNCTION(allocating)
        push rbp
        mov rbp, rsp
        LOOP
        mov r8, rsi
        mov r9, rsi
        CHECK
        ALLOCATE(r8)
        jmp 2f
2:      ALLOCATE(r9)
        jmp 3f
3:      movzx eax, byte ptr [rdx + rdi]
        TRANSMIT
        lea rsp, [rbp - 8]
9:      dec qword ptr [rbp - 8]
        jnz 1b
        mov eax, r10d
        leave
        ret
END(allocating)

/* The round counter is read through the frame pointer, while the stack pointer is poisoned. */
FUNCTION(framed)
        push rbp
        mov rbp, rsp
        LOOP
        CHECK
        movzx eax, byte ptr [rdx + rdi]
        TRANSMIT
9:      dec qword ptr [rbp - 8]
        jnz 1b
        mov eax, r10d
        leave
        ret
END(framed)

#define OBJECT(name, size_) .type name, @object; .size name, size_; name:
        .data
OBJECT(count, 8)
        .quad 16
OBJECT(table, 16)
        .byte 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
OBJECT(notes, 32)
        .zero 32
        .p2align 6
OBJECT(lines, 256 * 64)
        .set line, 0
        .rept 256
        .byte line
        .zero 63
        .set line, line + 1
        .endr

        .section .note.GNU-stack, "", @progbits
