/* Conditional execution, as ARM or as Thumb code. Each function takes (r0, r1). */
    .syntax unified
#define FUNCTION(name) .global name; .type name, %function; name:

FUNCTION(moves)
    cmp r1, #0
    ite eq
    moveq r0, #1
    movne r0, #2
    bx lr

FUNCTION(loads)
    cmp r1, #0
    it eq
    ldreq r0, [r0]
    bx lr

FUNCTION(returns)
    cmp r1, #0
    it eq
    bxeq lr
    adds r0, #1
    bx lr

/* A secret decides the flags only if a public test passes, and the flags decide a branch. */
FUNCTION(compares)
    cmp r0, #5
    it eq
    cmpeq r1, #6
    beq 1f
    nop
1:  bx lr

FUNCTION(predicated_check)
    ldr r2, =table
    ldr r3, =lines
    cmp r0, #16
    ittt lo
    ldrblo r0, [r2, r0]
    lsllo r0, r0, #6
    ldrblo r0, [r3, r0]
    bx lr

FUNCTION(returning_check)
    push {r4, lr}
    sub sp, #8
    cmp r0, #16
    itt hs
    addhs sp, #8
    pophs {r4, pc}
    ldr r2, =table
    ldr r3, =lines
    ldrb r0, [r2, r0]
    lsl r0, r0, #6
    ldrb r0, [r3, r0]
    add sp, #8
    pop {r4, pc}

FUNCTION(interleaved_epilogue)
    push {r1, r2, r4, lr}
    cmp r0, #4
    it hs
    addhs sp, #8
    mov r0, #0
    it hs
    pophs {r4, pc}
    add sp, #8
    pop {r4, pc}

/* It also has a real way to return to the secret r1, which is off by another distance. */
FUNCTION(interleaved_and_unbalanced)
    push {r1, r2, r4, lr}
    cmp r0, #4
    it hs
    addhs sp, #8
    mov r0, #0
    it hs
    pophs {r4, pc}
    cmp r0, r0
    bne 1f
    add sp, #8
    pop {r4, pc}
1:  pop {pc}

/* Only a mispredicted path returns in the instruction set that the secret r1 picks. */
FUNCTION(returns_in_either_mode)
    cmp r0, r0
    beq 1f
    and r1, r1, #1
    eor r1, r1, lr
    push {r1}
    pop {pc}
1:  bx lr

/* A mispredicted path skips part of the epilogue, so it returns to the secret r1. */
FUNCTION(returns_from_a_wrong_slot)
    push {r1, lr}
    cmp r0, r0
    bne 1f
    b 2f
1:  pop {pc}
2:  add sp, #4
    pop {pc}

FUNCTION(long_product)
    umull r0, r1, r0, r1
    bx lr

FUNCTION(short_product)
    mul r0, r1, r0
    bx lr

    .data
    .type table, %object; .size table, 16
table: .zero 16
    .type lines, %object; .size lines, 16384
lines: .zero 16384
