// How far a misprediction runs, and what the attacker observes of it.
#include "common.inc"

// The transmitting load is the sixth instruction after the branch.
//: leak pht window=6
//: secure window=5
function exact_window
	guard; read; transmit; done

// The second branch does not start the count again, and the fence stops its own window.
//: leak pht window=9
//: secure window=8
function nested_shares_the_window
	never
	nop
	never
	read; transmit; done

// The shorter arm counts, whichever reaches the join first.
//: leak pht window=9
//: secure window=8
function shortest_arm
	never
	test esi, esi
	jz 1f
	.rept 20
	nop
	.endr
1:	nop
	read; transmit; done

//: leak pht window=206
//: secure window=205
function long_straight_line
	guard
	.rept 200
	nop
	.endr
	read; transmit; done

// The branch is the fourth instruction.
//: leak pht window=4
//: secure window=3
function branch_at_the_edge
	guard; read
	test al, al
	jz 9f
	nop
	done

// The read is in one window, and the transmit could only be in another.
//: secure
function rolled_back_register
	xor eax, eax
	cmp rdi, 16
	jae 1f
	read
1:	lfence
	transmit; done

//: secure secret=key
function rolled_back_memory
	cmp qword ptr [rip + zero], 0
	je 1f
	mov al, [rip + key]
	mov [rip + slot], al
1:	lfence
	mov al, [rip + slot]
	transmit; done

//: leak pht
function transmits_after_the_join
	xor eax, eax
	cmp rdi, 16
	jae 1f
	read
1:	transmit; done

//: leak pht
function transmits_in_the_caller
	call 1f
	transmit
	ret
1:	xor eax, eax
	guard; read; done

//: leak pht
function fence_on_the_other_arm
	cmp rdi, 16
	jb 1f
	lfence
	ret
1:	read; transmit; done

//: leak pht
function fence_can_be_skipped
	guard
	cmp qword ptr [rip + zero], 0
	jne 1f
	lfence
1:	read; transmit; done

//: secure
function stopped_by_cpuid
	push rbx
	guard
	xor eax, eax
	cpuid
	read; transmit
9:	pop rbx
	ret

//: secure
function stopped_by_serialize
	guard
	serialize
	read; transmit; done

//: secure
function stopped_by_a_trap
	never
	ud2
	read; transmit; done

//: secure
function stopped_by_a_breakpoint
	never
	int3
	read; transmit; done

//: secure
function stopped_by_a_system_call
	never
	syscall
	read; transmit; done

//: leak pht
function not_stopped_by_mfence
	guard
	mfence
	read; transmit; done

//: leak pht
function not_stopped_by_a_lock
	guard
	lock inc qword ptr [rip + slot]
	pause
	rdtsc
	read; transmit; done

//: leak pht
function not_stopped_by_a_division
	guard
	mov eax, 7
	xor edx, edx
	div rdi
	read; transmit; done

//: leak pht
function counter_branch
	mov rcx, rdi
	shr rcx, 4
	jrcxz 1f
	ret
1:	read; transmit; done

//: leak pht
function loop_instruction
	mov ecx, 16
	xor edi, edi
1:	read; transmit
	inc edi
	loop 1b
	done

// The repeat is data flow: a count of zero copies nothing.
//: secure secret=key
function repeat_is_not_predicted
	lea rsi, [rip + key]
	lea rdi, [rip + slot]
	xor ecx, ecx
	rep movsb
	mov al, [rip + slot]
	transmit; done

//: leak pht
function by_flush
	guard; read
	shl eax, 6
	lea r11, [rip + probe]
	clflush [r11 + rax]
	done

//: leak pht
function by_indirect_call
	guard; read
	and eax, 1
	lea rcx, [rip + 8f]
	add rax, rcx
	call rax
	ret
8:	nop
	done

//: secure
function address_computed_only
	guard; read
	shl eax, 6
	lea r11, [rip + probe]
	lea rax, [r11 + rax]
	nop dword ptr [rax]
	done

//: leak pht sites=3
function three_sites
	guard; read
	mov ecx, eax
	transmit
	mov eax, ecx
	transmit
	test cl, cl
	jz 9f
	nop
	done

//: leak pht sites=2
function two_gadgets_in_a_row
	cmp rdi, 16
	jae 1f
	read; transmit
1:	lfence
	guard rsi
	read rsi; transmit; done

//: leak pht sites=2
function two_gadgets_through_one_helper
	cmp rdi, 16
	jae 1f
	read
	call 2f
1:	lfence
	guard rsi
	read rsi
	call 2f
	done
2:	transmit
	ret

// The site leaks without speculation, so it is reported once, as that.
//: leak seq sites=1 args=public,secret
//: leak pht sites=1 args=public,secret variant=pht
function leaks_both_ways
	guard
	mov eax, esi
	transmit; done

// The window shows only what the program has already shown.
//: secure args=secret variant=pht
//: leak seq sites=1 args=secret
function nothing_new_in_the_window
	mov eax, edi
	transmit
	never
	mov eax, edi
	transmit; done

//: leak pht args=secret variant=pht
function more_in_the_window
	mov eax, edi
	and eax, 0x0f
	transmit
	never
	mov eax, edi
	transmit; done

//: secure args=secret variant=pht
function branch_has_shown_it
	and edi, 1
	jz 1f
	nop
1:	lfence
	never
	mov eax, edi
	transmit; done

// The program shows the secret only afterwards, so the window is first.
//: leak pht args=secret variant=pht
function shown_later
	cmp qword ptr [rip + zero], 0
	je 1f
	mov eax, edi
	transmit
	ret
1:	lfence
	mov eax, edi
	transmit; done

//: leak pht
function jump_table_past_its_end
	cmp rdi, 2
	ja 9f
	lea rcx, [rip + cases]
	movsxd rax, dword ptr [rcx + rdi * 4]
	add rax, rcx
	jmp rax
1:	nop
2:	nop
3:	done
.section .rodata
.balign 4
cases:	.long 1b - cases, 2b - cases, 3b - cases

//: secure
//: leak seq secret=key
function jump_table_masked
	and edi, 3
	lea rcx, [rip + masked_cases]
	movsxd rax, dword ptr [rcx + rdi * 4]
	add rax, rcx
	jmp rax
1:	ret
2:	mov al, [rip + key]
	transmit
3:	done
.section .rodata
masked_cases: .long 1b - masked_cases, 1b - masked_cases, 3b - masked_cases, 2b - masked_cases

// The table has no symbol, and the index is clamped before it is used.
//: secure
function jump_table_clamped
	xor eax, eax
	cmp rdi, 2
	ja 9f
	cmova rdi, rax
	lea rcx, [rip + .Lclamped]
	movsxd rax, dword ptr [rcx + rdi * 4]
	add rax, rcx
	jmp rax
1:	nop
2:	nop
3:	done
.section .rodata
.Lclamped: .long 1b - .Lclamped, 2b - .Lclamped, 3b - .Lclamped

//: leak pht
function behind_a_retpoline
	lea rax, [rip + 3f]
	call 2f
1:	pause
	lfence
	jmp 1b
2:	mov [rsp], rax
	ret
3:	guard; read; transmit; done

// The screen cannot tell where this jump goes. The solver can, and must still open the windows there.
//: leak pht args=public,secret
function behind_a_jump_that_only_the_solver_resolves
	lea rax, [rsi + rsi]
	sub rax, rsi
	sub rax, rsi
	lea rcx, [rip + 1f]
	add rax, rcx
	jmp rax
1:	guard; read; transmit; done

// The call is reached with one stack pointer, and then again from a join of two.
//: leak seq secret=key
function secret_reaches_a_call_after_a_join_of_stack_pointers
	push rbp
	mov rbp, rsp
	xor eax, eax
	test rdi, rdi
	jne 2f
1:	call 5f
	leave
	ret
2:	test rsi, rsi
	je 3f
	movzx eax, byte ptr [rip + key]
	jmp 4f
3:	sub rsp, 32
4:	jmp 1b
5:	test rdx, rdx
	je 6f
	lfence
6:	lfence
	transmit; done

// The pointer means `before` or its neighbour, and the same instruction reads each of them architecturally.
//: secure secret=key secret=out-of-bounds
function pointer_to_either_of_two_neighbours
	lea rax, [rip + before]
	test rdi, rdi
	je 1f
	add rax, 16
1:	lfence
	test rsi, rsi
	je 9f
	movzx eax, byte ptr [rax]
	transmit; done

.bss
.balign 4096
object pages, 10*4096
	.zero 10*4096

// Eight later lines would evict the secret's, but a stale pointer flushes one of them first.
//: leak seq secret=key variant=seq,stl observe_at=exit
function stale_flush_keeps_a_secret_line
	lea rcx, [rip + pages]
	movzx eax, byte ptr [rip + key]
	and eax, 1
	shl eax, 12
	movzx eax, byte ptr [rcx + rax]
	lea rdx, [rcx + 2 * 4096]
	mov [rcx + 128], rdx
	lfence
	lea rdx, [rcx + 192]
	mov [rcx + 128], rdx
	mov [rcx + 256], rdx
	mov r8, [rcx + 256]
	.irp i, 2, 3, 4, 5, 6, 7, 8
	mov al, [rcx + \i * 4096]
	.endr
	mov rdx, [rcx + 128]
	clflush [rdx]
	lfence
	mov al, [rcx + 9 * 4096]
	done

// Each arm opens a window at the same code. Whichever is screened first must not stand for the other.
.macro from_either_arm jump, first, second
	\jump 1f
	lfence
	\first
	cmp qword ptr [rip + zero], 0
	jne 2f
	lfence
	ret
1:	lfence
	\second
	cmp qword ptr [rip + zero], 0
	jne 2f
	lfence
	ret
2:
.endm

.data
.balign 16
object pair, 16
	.zero 16

function set_pair
	mov [rip + pair], rdi
	ret

// They differ only in what is known of a word that is read past a store at a varying address.
.macro bounded_on_one_arm jump
	cmp qword ptr [rip + pair], 16
	from_either_arm \jump, nop, nop
	and esi, 8
	lea rcx, [rip + pair]
	mov qword ptr [rcx + rsi], 0
	mov rdi, [rip + pair]
	read; transmit; done
.endm

//: leak pht
function bounded_on_the_first_arm
	bounded_on_one_arm jae

//: leak pht
function bounded_on_the_second_arm
	bounded_on_one_arm jb

// A byte that was read through null takes the secret beside it along. A real byte does not.
.macro null_on_one_arm jump
	mov al, [rip + key]
	mov [rsp - 7], al
	test esi, esi
	from_either_arm \jump, "lea r8, [rip + table]", "xor r8d, r8d"
	mov al, [r8]
	mov [rsp - 8], al
	jmp 3f
3:	movzx eax, word ptr [rsp - 8]
	shr eax, 8
	transmit; done
.endm

//: leak pht secret=key
function null_on_the_first_arm
	null_on_one_arm jz

//: leak pht secret=key
function null_on_the_second_arm
	null_on_one_arm jnz

// The index leaves the table only after sixteen more mispredictions, among millions of shorter paths.
//: leak pht
function behind_many_mispredictions
	xor edi, edi
	.rept 24
	cmp qword ptr [rip + zero], 0
	je 1f
	inc edi
1:
	.endr
	read; transmit; done
