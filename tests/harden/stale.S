/* Sums the lines that the public ones of four values pick. The others are the secret second argument, which
   waits in ecx: on a mispredicted path no load fetches it, so there is no read to mask. */
        .intel_syntax noprefix
        .text
        .globl picked; .type picked, @function
picked: .cfi_startproc
        xor eax, eax
        xor edx, edx
        lea r8, [rip + lines]
1:      mov ecx, edx
        bt edi, edx
        cmovnc ecx, esi
        jnc 2f
        movzx ecx, cl
        shl ecx, 6
        movzx ecx, byte ptr [r8 + rcx]
        add eax, ecx
2:      inc edx
        cmp edx, 4
        jb 1b
        ret
        .cfi_endproc
        .size picked, . - picked

/* The first byte of line k is k. */
        .section .rodata
        .p2align 6
        .type lines, @object; .size lines, 256 * 64
lines:  .set line, 0
        .rept 256
        .byte line
        .zero 63
        .set line, line + 1
        .endr

        .section .note.GNU-stack, "", @progbits
