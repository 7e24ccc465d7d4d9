# Which branches matter to an access. Each that can send it out of bounds has a label that starts with
# `bears`, and a function without one holds no candidate.
        .intel_syntax noprefix
        .text
        .macro  function name
        .globl  \name
        .type   \name, @function
\name:
        .endm
        .macro  send
        shl     eax, 6
        lea     r11, [rip + lines]
        mov     al, [r11 + rax]
        .endm

# Input decides how often the outer loop runs, but not the inner one.
        function fixed_rounds
1:      xor     ecx, ecx
2:      mov     byte ptr [rsp + rcx - 64], 0
        inc     rcx
        cmp     rcx, 64
        jne     2b
        dec     rdi
        jnz     1b
        ret

        function counted_rounds
        xor     ecx, ecx
1:      mov     byte ptr [rsp + rcx - 64], 0
        inc     rcx
        cmp     rcx, rdi
bears_count:
        jne     1b
        ret

# The branch never tests the pointer, but chooses how far it goes.
        function walk
1:      movzx   eax, byte ptr [rdi]
        inc     rdi
        test    eax, eax
bears_sentinel:
        jnz     1b
        ret

        function walk_with_two_ends
1:      movzx   eax, byte ptr [rdi]
        test    eax, eax
bears_first_end:
        jz      2f
        cmp     eax, 10
bears_second_end:
        je      2f
        inc     rdi
        jmp     1b
2:      ret

# Only the flag in edx keeps a wide index in bounds.
        function flag_and_wide_index
        mov     esi, esi
        test    edx, edx
bears_flag:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

# So it does for a byte: the object may be shorter still.
        function flag_and_byte_index
        movzx   esi, sil
        test    edx, edx
bears_byte:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

# Input has no hand in this flag, but its branch can be mispredicted like any other.
        function setting_and_wide_index
        cmp     byte ptr [rip + named], 0
bears_setting:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        function flag_and_masked_index
        and     esi, ecx
        test    edx, edx
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        function flag_and_aligned_index
        and     esi, -8
        test    edx, edx
bears_aligned:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        function flag_and_half_masked_index
        and     ecx, 15
        add     esi, ecx
        test    edx, edx
bears_half:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

# The check shows that the mask is too wide. The flag has no say.
        function checked_and_masked_index
        cmp     esi, 100
bears_check:
        jae     1f
        test    edx, edx
        jz      1f
        and     esi, 0xffff
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        function flag_and_mask_too_wide_for_a_named_table
        and     esi, 31
        lea     rdi, [rip + named]
        test    edx, edx
bears_named:
        jz      1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        function flag_and_mask_too_wide_for_the_frame
        and     esi, 127
        test    edx, edx
bears_frame:
        jz      1f
        movzx   eax, byte ptr [rsp + rsi - 64]
        send
1:      ret

        function check_behind_many_other_branches
        cmp     sil, 100
bears_distant:
        jae     2f
        .rept   70
        test    edx, edx
        jz      2f
        .endr
        and     esi, 127
        movzx   eax, byte ptr [rdi + rsi]
        send
2:      ret

        function element_loaded_twice
        cmp     byte ptr [rsi + rdx], 100
bears_element:
        jae     1f
        movzx   eax, byte ptr [rsi + rdx]
        and     eax, 127
        movzx   eax, byte ptr [rdi + rax]
        send
1:      ret

# The branch tests no part of the index, but chooses between a narrow one and a wide one.
        function chosen_index
        mov     esi, 3
        test    edx, edx
bears_choice:
        jnz     1f
        mov     esi, 900
1:      movzx   eax, byte ptr [rdi + rsi]
        send
        ret

        function check_and_mask_that_fits_a_named_table
        cmp     esi, 10
        jae     1f
        and     esi, 15
        lea     rdi, [rip + named]
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

# The table has no size. What follows it may be another object, which this code never names.
        function check_and_byte_into_a_nameless_table
        lea     rdi, [rip + .Lnameless]
        movzx   esi, sil
        cmp     esi, 16
bears_nameless:
        jae     1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

# The check clears a flag that could have been anything, so the flag's range is the same after it.
        function flag_that_a_check_clears
        rdtsc
        lea     rdi, [rip + named]
        cmp     rsi, 16
bears_clearing:
        jb      1f
        xor     eax, eax
1:      test    eax, eax
bears_cleared:
        jz      2f
        movzx   eax, byte ptr [rdi + rsi]
        send
2:      ret

        function index_through_x87
        mov     [rsp - 8], rsi
        fild    qword ptr [rsp - 8]
        fistp   qword ptr [rsp - 16]
        mov     rsi, [rsp - 16]
        lea     rdi, [rip + named]
        cmp     rsi, 16
bears_x87:
        jae     1f
        movzx   eax, byte ptr [rdi + rsi]
        send
1:      ret

        .bss
.Lnameless:
        .zero   512
named:  .zero   16
        .size   named, 16
lines:  .zero   16384
        .size   lines, 16384
