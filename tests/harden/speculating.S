/* On AArch64: a bounds check on x0 with each kind of barrier after it, and calls that may be run past. */
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define ADDRESS(symbol) adrp x9, symbol; add x9, x9, :lo12:symbol
#define GADGET ADDRESS(table); ldrb w1, [x9, x0]; ADDRESS(lines); add x9, x9, x1, lsl 6; ldrb w0, [x9]
#define CHECKED(name, ...) FUNCTION(name); cmp x0, 16; b.hs 9f; __VA_ARGS__; GADGET; 9: ret; brk 0; END(name)

        .text
CHECKED(dsb_isb, dsb sy; isb)
CHECKED(isb_dsb, isb; dsb sy)
CHECKED(isb_alone, isb)
CHECKED(dsb_alone, dsb sy)
CHECKED(isb_twice, isb; isb)
CHECKED(isb_ssbb, isb; ssbb)

        .type clamp, %function
clamp:  and x0, x0, 15
        ret
        dsb sy
        isb

/* As -mharden-sls=blr has it. */
        .type thunk, %function
thunk:  br x2
        dsb sy
        isb

#define CALLING(name, ...) FUNCTION(name); mov x10, x30; adr x2, clamp; __VA_ARGS__; GADGET; ret x10; brk 0; END(name)
CALLING(past_blr, blr x2)
CALLING(through_thunk, bl thunk)

        .data
        .type table, %object
        .size table, 16
table:  .zero 16
        .bss
        .type lines, %object
        .size lines, 256 * 64
lines:  .zero 256 * 64
