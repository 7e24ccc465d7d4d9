/* Verdicts for an attacker who looks once. `probe` and `sweep` both start in set 0. At stride 1, the
   secret byte selects one of probe's first four lines. Unless a line says otherwise, `key` is the only
   secret, the cache is 64x8x64 with LRU, and flush-reload looks at NAME_seen, before the return. */
#include "common.inc"
.intel_syntax noprefix

.macro gadget shift=0, mask=255, base=probe, index=rdi, load="mov al,"
	cmp \index, 16
	jae 1f
	movzx eax, byte ptr [table + \index]
	and eax, \mask
	shl eax, \shift
	\load [\base + rax]
1:	lfence
.endm
.macro look_up shift=0, mask=255, base=probe, byte=0
	movzx eax, byte ptr [key + \byte]
	and eax, \mask
	shl eax, \shift
	mov al, [\base + rax]
.endm
.macro touch base, count, stride=64
	.set at, 0
	.rept \count
	mov al, [\base + at]
	.set at, at + \stride
	.endr
.endm
.macro loop_over base, count
	xor ecx, ecx
2:	mov al, [\base + rcx]
	add ecx, 64
	cmp ecx, 64 * \count
	jb 2b
.endm
.macro label name
	.globl \name
\name:
.endm
.macro seen name
	label \name\()_seen
	ret
	end \name
.endm

/* Policies and attackers. */

// Eight more lines in each of the four sets fill them. With twelve ways there is room to spare.
//: secure hidden
//: secure hidden attacker=prime-probe
//: secure hidden policy=fifo
//: secure hidden policy=plru attacker=prime-probe
//: leak cache=64x12x64
//: leak cache=64x12x64 policy=plru attacker=prime-probe
function eight_in_each_set
	gadget
	.irp set, 0, 64, 128, 192
	touch sweep+\set, 8, 4096
	.endr
seen eight_in_each_set

//: secure hidden cache=64x12x64
//: leak cache=64x13x64
function twelve_in_each_set
	gadget
	.irp set, 0, 64, 128, 192
	touch sweep+\set, 12, 4096
	.endr
seen twelve_in_each_set

// The same lines end up resident, but which reload hits tells the secret.
//: secure hidden
//: secure hidden attacker=prime-probe
//: secure hidden policy=fifo
//: secure hidden policy=plru
//: leak attacker=timing
function reloaded
	gadget
	touch probe, 4
seen reloaded

// One miss, whichever line it is, and nothing comes back to it.
//: secure hidden attacker=timing
//: leak
//: leak attacker=prime-probe
function never_reloaded
	gadget
seen never_reloaded

// Both lines are resident already. The hit decides which of them LRU and PLRU evict next. FIFO ignores it.
//: leak cache=1x2x64 variant=seq
//: leak cache=1x2x64 variant=seq policy=plru
//: secure hidden cache=1x2x64 variant=seq policy=fifo
//: secure hidden cache=1x2x64 variant=seq attacker=prime-probe
function replacement_order
	movzx edx, byte ptr [key]
	and edx, 64
	touch probe, 2
	mov al, [probe + rdx]
	touch sweep, 1
seen replacement_order

// A reload hides the line from LRU. FIFO remembers which of the two came first, and evicts that one.
//: secure hidden cache=1x2x64 variant=seq
//: leak cache=1x2x64 variant=seq policy=fifo
function order_of_filling
	look_up 0, 64
	touch probe, 2
	touch sweep, 1
seen order_of_filling

// The secret moves a word within line 0, or partly into line 1. Only line 0 is reloaded.
//: leak
function straddles
	gadget 0, 63, load="mov eax,"
	touch probe, 1
seen straddles

//: secure hidden
function straddling_reload
	gadget 0, 127
	mov eax, [probe + 62]
seen straddling_reload

/* Flushes. */

//: secure hidden
//: leak attacker=prime-probe
function flushed
	gadget 0, 64
	clflush [probe]
	clflush [probe + 64]
seen flushed

// Two ways and two further lines, but the first is flushed before the second comes.
//: leak cache=64x2x64
function flush_makes_room
	gadget 12, 1, probe+512
	touch sweep+512, 1
	clflush [sweep + 512]
	touch sweep+512+4096, 1
seen flush_makes_room

// The same, where only a mispredicted path flushes, and the secret's line survives only then.
//: leak cache=64x2x64
function transient_flush_makes_room
	gadget 12, 1, probe+512
	touch sweep+512, 1
	xor ecx, ecx
	jz 3f
	clflush [sweep + 512]
3:	lfence
	touch sweep+512+4096, 1
seen transient_flush_makes_room

// A flush before the gadget changes nothing about what the loop evicts.
//: secure hidden cache=8x2x64 window=20
function flush_then_loop
	clflush [limit]
	gadget
	loop_over sweep, 16
seen flush_then_loop

//: leak
function flushes_by_secret
	touch probe, 4
	gadget load=clflush
seen flushes_by_secret

/* Without speculation. */

//: leak
//: secure variant=pht
function sequential
	look_up
seen sequential

//: secure hidden
//: leak attacker=timing
function sequential_reloaded
	look_up
	touch probe, 4
seen sequential_reloaded

//: secure hidden
//: secure hidden attacker=timing
//: secure hidden policy=plru
function sequential_preloaded
	touch probe, 4
	look_up
seen sequential_preloaded

// The gadget's trace is gone, and the look-up that stays is not speculative.
//: secure hidden variant=pht secret=key secret=slot
//: leak hidden observable secret=key secret=slot
function only_sequential_remains
	gadget
	touch probe, 4
	movzx eax, byte ptr [slot]
	mov al, [sweep + rax]
seen only_sequential_remains

.macro key_in_a_window
	xor ecx, ecx
	jz 3f
	look_up 6, 1
3:	lfence
.endm

//: leak hidden observable
//: secure hidden variant=pht
function same_secret_looked_up_afterwards
	gadget
	touch probe, 4
	look_up 0, 255, sweep
seen same_secret_looked_up_afterwards

//: secure hidden variant=pht
//: secure hidden variant=pht attacker=prime-probe
function window_reloaded_and_look_up_not
	key_in_a_window
	touch probe, 2
	look_up 6, 1, sweep+1024
seen window_reloaded_and_look_up_not

//: leak variant=pht
//: leak variant=pht attacker=prime-probe
function neither_window_nor_look_up_reloaded
	key_in_a_window
	look_up 6, 1, sweep+1024
seen neither_window_nor_look_up_reloaded

// The window only does early what the program does anyway.
//: secure|unknown variant=pht
function look_up_repeats_the_window
	key_in_a_window
	look_up 6, 1
seen look_up_repeats_the_window

// The runs need agree only up to the misprediction. The look-up after it is reloaded, the gadget's last line not.
//: leak variant=pht secret=slot
function agreement_ends_at_the_misprediction
	xor ecx, ecx
	jz 3f
	movzx eax, byte ptr [slot]
	cmp eax, 0x77
	sete al
	shl eax, 6
	mov al, [probe + rax + 64]
3:	lfence
	movzx eax, byte ptr [slot]
	shl eax, 6
	mov al, [sweep + rax]
	touch sweep, 256
	touch probe, 2
seen agreement_ends_at_the_misprediction

/* Secret branches. */

.macro branch_on_key first, second
	test byte ptr [key], 1
	jz 3f
	lfence
	touch \first, 1
	jmp 4f
3:	lfence
	touch \second, 1
4:
.endm

//: leak
//: leak attacker=prime-probe
//: secure hidden attacker=timing
function arms_touch_different_lines
	branch_on_key probe, probe+64
seen arms_touch_different_lines

//: secure hidden
function arms_touch_one_line
	branch_on_key probe, probe+8
seen arms_touch_one_line

//: secure hidden
//: leak attacker=timing
function arms_reloaded
	branch_on_key probe, probe+64
	touch probe, 2
seen arms_reloaded

// Both runs mispredict the last branch alike, though they came by different ways.
//: secure hidden
function arms_then_a_public_branch
	branch_on_key probe, probe+8
	test rdi, rdi
	jz 5f
	touch sweep, 1
5:
seen arms_then_a_public_branch

// Neither arm touches memory, but they leave different addresses behind.
//: leak variant=seq
function arms_choose_an_address
	xor edx, edx
	test byte ptr [key], 1
	jz 3f
	mov edx, 64
3:	mov al, [probe + rdx]
seen arms_choose_an_address

//: unknown point-not-reached
function secret_decides_arrival
	test byte ptr [key], 1
	jz 3f
	label secret_decides_arrival_seen
	nop
3:	ret
	end secret_decides_arrival

//: leak
function transient_branch
	cmp rdi, 16
	jae 3f
	cmp byte ptr [table + rdi], 0x77
	jne 3f
	touch probe, 1
3:	lfence
seen transient_branch

//: secure hidden
function transient_branch_reloaded
	cmp rdi, 16
	jae 3f
	cmp byte ptr [table + rdi], 0x77
	jne 3f
	touch probe, 1
3:	lfence
	touch probe, 1
seen transient_branch_reloaded

/* Later mispredictions. */

// Both lines are resident, in an order that the secret chose. Only a mispredicted load evicts one.
//: secure hidden cache=64x2x64 variant=seq
//: leak cache=64x2x64
function revealed_by_a_later_window
	touch probe+512, 2, 4096
	look_up 12, 1, probe+512
	xor ecx, ecx
	jz 3f
	touch sweep+512, 1
3:	lfence
seen revealed_by_a_later_window

// The look-up is reloaded. The window repeats it elsewhere, which tells one who watched throughout nothing new.
//: leak
//: secure hidden variant=seq
function repeated_in_a_window
	look_up
	touch probe, 4
	xor ecx, ecx
	jz 3f
	look_up 0, 255, sweep
3:	lfence
seen repeated_in_a_window

// A set of three ways holds both lines of the gadget and one more. A later window brings a fourth.
//: leak cache=64x3x64
function gadget_revealed_by_a_later_window
	touch probe+512, 2, 4096
	gadget 12, 1, probe+512
	touch sweep+512, 1
	xor ecx, ecx
	jz 3f
	touch sweep+512+4096, 1
3:	lfence
seen gadget_revealed_by_a_later_window

//: leak hidden observable
function one_of_two_gadgets
	gadget
	gadget 0, 255, probe+1024, rsi
	touch probe, 4
seen one_of_two_gadgets

//: secure hidden
function neither_of_two_gadgets
	gadget
	gadget 0, 255, probe+1024, rsi
	touch probe, 4
	touch probe+1024, 4
seen neither_of_two_gadgets

// The reload is on one path only.
//: leak
function reloaded_on_one_path
	gadget
	test rsi, rsi
	jnz 3f
	lfence
	touch probe, 4
3:	lfence
seen reloaded_on_one_path

// The load finds the secret that the store has just overwritten.
//: leak variant=stl
function store_bypass
	movzx eax, byte ptr [key]
	mov [slot], rax
	lfence
	mov qword ptr [slot], 0
	mov rax, [slot]
	mov al, [probe + rax]
	lfence
	touch probe, 3
seen store_bypass

//: secure hidden variant=stl
function store_bypass_reloaded
	movzx eax, byte ptr [key]
	mov [slot], rax
	lfence
	mov qword ptr [slot], 0
	mov rax, [slot]
	mov al, [probe + rax]
	lfence
	touch probe, 4
seen store_bypass_reloaded

// The secret is the target, so it can choose whether code runs that touches a line.
//: leak unresolved-jump
//: leak unresolved-jump attacker=prime-probe
function window_jumps_to_a_secret
	xor ecx, ecx
	jz 3f
	jmp qword ptr [key]
3:	lfence
seen window_jumps_to_a_secret

// The jump is the last instruction of the window, so nothing can follow it.
//: secure|unknown window=1
function window_ends_at_a_secret_jump
	xor ecx, ecx
	jz 3f
	jmp qword ptr [key]
3:	lfence
seen window_ends_at_a_secret_jump

// A window that cannot be followed to its end could touch anything.
//: unknown
function window_jumps_anywhere
	touch probe, 4
	gadget
	xor ecx, ecx
	jz 3f
	jmp rsi
3:	lfence
seen window_jumps_anywhere

/* Points. */

// The first arrival is before the gadget, and the second after it.
//: leak
function second_arrival
	mov edx, 2
	label second_arrival_seen
3:	lfence
	dec edx
	jz 4f
	lfence
	gadget
	touch probe, 3
	jmp 3b
4:	lfence
	touch probe, 4
	ret
	end second_arrival

//: secure hidden
function point_before_the_gadget
	nop
	label point_before_the_gadget_seen
	gadget
	ret
	end point_before_the_gadget

//: unknown point-not-reached
function point_on_no_path
	gadget
	ret
seen point_on_no_path

//: unknown point-not-reached
function point_only_in_a_window
	gadget
	xor ecx, ecx
	jz 3f
	label point_only_in_a_window_seen
	nop
3:	ret
	end point_only_in_a_window

// What the system call does to the cache is not known.
//: unknown system-call
function stops_before_the_point
	gadget
	touch probe, 4
	test rsi, rsi
	jz 3f
	syscall
3:
seen stops_before_the_point

function two_points
	gadget
	label two_points_early
	touch probe, 3
	label two_points_middle
	touch probe+192, 1
seen two_points

/* Counting. */

function one_bit_then_eight
	gadget 6, 1
	gadget 6, 255, sweep, rsi
seen one_bit_then_eight

// The first byte alone gives two lines. Where it is 7, the second byte gives any of 256.
function secret_selects_a_secret
	movzx eax, byte ptr [key]
	movzx edx, byte ptr [key + 1]
	mov ecx, eax
	and eax, 1
	cmp ecx, 7
	cmove eax, edx
	shl eax, 6
	mov al, [probe + rax]
seen secret_selects_a_secret
