// What lies out of bounds, and what each choice of --secret makes secret.
#include "common.inc"

//: leak pht sites=1
//: leak pht secret=key
//: unknown no-secret secret=marked
//: unknown no-secret variant=seq
//: secure variant=seq secret=key args=3
//: leak pht variant=pht
//: leak pht secret=all public=table
//: leak seq secret=all
//: leak seq secret=table
//: secure args=3
//: leak pht args=16
//: secure args=16 secret=key
//: leak pht args=48 secret=key
function plain
	guard; read; transmit; done

// The index reaches `after`, and no further.
//: leak pht
//: secure secret=key
//: leak pht secret=after
//: leak pht secret=key secret=out-of-bounds
//: secure secret=all public=table public=after
function reaches_neighbour
	and edi, 31
	guard; read; transmit; done

//: secure
//: secure secret=all public=table
function masked
	guard
	and edi, 15
	read; transmit; done

//: leak pht
function masked_off_by_one
	guard
	and edi, 16
	read; transmit; done

//: secure
function masked_by_borrow
	guard
	sbb rcx, rcx
	and rdi, rcx
	read; transmit; done

// Only the low half is checked and masked.
//: leak pht
function masks_half_the_index
	guard
	and di, 15
	read; transmit; done

//: leak pht
function negative_index
	movsx rdi, dil
	cmp rdi, 15
	jg 9f
	lfence
	test rdi, rdi
	js 9f
	read; transmit; done

// An architectural read out of bounds is a bug of another kind, unless it meets a secret.
//: secure
//: leak seq secret=key
function unchecked
	read; transmit; done

// The mispredicted branch tests nothing of the index, but the object's size is known.
//: leak pht
function unrelated_branch
	test esi, esi
	je 9f
	read; transmit; done

// The last word straddles the end, and only its upper bytes lie outside.
//: secure
function straddle_low_byte
	never
	and edi, 15
	lea r10, [rip + table]
	mov eax, [r10 + rdi]
	transmit; done

//: leak pht
function straddle_high_byte
	never
	and edi, 15
	lea r10, [rip + table]
	mov eax, [r10 + rdi]
	shr eax, 24
	transmit; done

//: secure
function biased_base
	lea rax, [rdi - 1]
	guard rax
	sbb rcx, rcx
	and rax, rcx
	inc rax
	read rax, table-1
	transmit; done

// Index 0 lands in `before`, where the base points, but the instruction means `table`.
//: leak pht
function biased_base_underrun
	and edi, 15
	jz 9f
	read rdi, table-1
	transmit; done

// The run itself reads just past `table`, and the window within it. Or the base is its neighbour's, biased.
//: unknown size-unknown
function own_read_past_the_table
	mov edi, 16
	cmp qword ptr [rip + zero], 0
	je 1f
	xor edi, edi
1:	read rdi, table
	transmit; done

//: secure
function base_at_the_end
	test esi, esi
	jz 9f
	or rdi, -16
	read rdi, table+16
	transmit; done

// One anchor for several objects, as GCC's section anchors are.
//: secure
function shared_anchor
	test esi, esi
	jz 9f
	and edi, 15
	lea r10, [rip + before]
	movzx eax, byte ptr [r10 + rdi + 16]
	transmit; done

//: leak pht
function absolute_base
	guard
	movzx eax, byte ptr [table + rdi]
	transmit; done

//: secure
function one_of_two_tables
	lea r10, [rip + table]
	lea rax, [rip + after]
	test esi, esi
	cmovz r10, rax
	and edi, 15
	never
	movzx eax, byte ptr [r10 + rdi]
	transmit; done

// From `table`, the index lands in `after`, which is the other choice but not the one made.
//: leak pht
function overruns_into_the_other_choice
	lea r10, [rip + table]
	lea rax, [rip + after]
	test esi, esi
	cmovz r10, rax
	and edi, 31
	guard
	movzx eax, byte ptr [r10 + rdi]
	transmit; done

// One instruction serves two objects, each through its own pointer.
//: leak pht
function helper_for_two_objects
	and edi, 31
	lea r10, [rip + after]
	call 1f
	lfence
	guard
	lea r10, [rip + table]
	call 1f
	done
1:	movzx eax, byte ptr [r10 + rdi]
	transmit
	ret

//: leak pht
function counts_down_past_the_start
	lea r10, [rip + table + 16]
	lea rdx, [rip + table]
1:	movzx eax, byte ptr [r10 - 1]
	transmit
	dec r10
	cmp r10, rdx
	jne 1b
	done

//: leak pht args=public[16]
//: secure args=public[16] secret=key
//: leak seq args=secret[16]
//: secure args=public[4096] window=100
function overruns_buffer
	xor ecx, ecx
1:	movzx eax, byte ptr [rdi + rcx]
	transmit
	inc ecx
	cmp ecx, 16
	jne 1b
	done

//: leak pht
function stack_array
	sub rsp, 24
	guard
	movzx eax, byte ptr [rsp + rdi]
	transmit
9:	add rsp, 24
	ret

//: secure
function stack_array_masked
	sub rsp, 24
	guard
	and edi, 15
	movzx eax, byte ptr [rsp + rdi]
	transmit
9:	add rsp, 24
	ret

//: secure
function red_zone_masked
	guard
	and edi, 15
	movzx eax, byte ptr [rsp + rdi - 24]
	transmit; done

// The array is in the caller's frame, and the index leaves that too.
//: leak pht
function callers_array
	sub rsp, 24
	mov rsi, rsp
	movzx edi, dil
	call 1f
	add rsp, 24
	ret
1:	guard
	movzx eax, byte ptr [rsi + rdi]
	transmit; done

//: secure
function stack_argument_in_window
	never
	mov rax, [rsp + 8]
	transmit; done

//: secure
function realigned_frame
	push rbp
	mov rbp, rsp
	and rsp, -64
	sub rsp, 256
	guard
	and edi, 15
	movzx eax, byte ptr [rsp + rdi]
	transmit
9:	leave
	ret

//: secure
//: leak pht secret=all public=zero
function fixed_unmapped
	never
	movzx eax, byte ptr [0x1234]
	transmit; done

// The read that faults holds up only what depends on it.
//: leak pht
function goes_on_after_fault
	guard
	cmp rdi, 16
	jb 9f
	mov rcx, [8]
	read; transmit; done

//: secure
function fixed_global
	never
	movzx eax, byte ptr [rip + key]
	transmit; done

//: secure
//: leak pht globals=unknown
function mask_in_a_global
	guard
	and rdi, [rip + zero]
	read; transmit; done

//: secure
//: leak seq secret=key globals=unknown
//: secure secret=key
function enabled_by_a_global
	cmp qword ptr [rip + zero], 0
	je 9f
	lfence
	mov al, [rip + key]
	transmit; done

// What the window itself stored out of bounds is no secret.
//: secure
function reads_back_its_own_store
	and edi, 31
	guard
	lea r10, [rip + table]
	mov byte ptr [r10 + rdi], 7
	read; transmit; done

// Code that is not position-independent names an object in 32 bits.
//: leak pht
function overruns_an_absolute_pointer
	mov esi, offset table
1:	mov al, [rsi]
	transmit
	inc rsi
	cmp rsi, offset table + 16
	jne 1b
	done

// The index is a constant that the window makes, and the base is folded into the instruction.
//: leak pht
function constant_index_past_the_end
	mov edi, 15
	cmp qword ptr [rip + zero], 0
	je 1f
	mov edi, 16
1:	movzx eax, byte ptr [table + rdi]
	transmit; done

//: leak pht
function copies_past_the_end_by_a_repeat
	mov ecx, edi
	and ecx, 31
	guard rcx
	lea rsi, [rip + table]
	lea rdi, [rip + scratch]
	rep movsb
	mov al, [rip + scratch + 16]
	transmit; done

//: leak pht
function vector_past_the_end
	never
	lea r10, [rip + table]
	movdqu xmm0, [r10 + 1]
	pextrb eax, xmm0, 15
	transmit; done

//: secure
function vector_past_the_end_unused
	never
	lea r10, [rip + table]
	movdqu xmm0, [r10 + 1]
	pextrb eax, xmm0, 14
	transmit; done

// Spectre v1.2: nothing checks a transient store's right to write.
//: leak pht
//: secure variant=seq secret=before
function store_to_read_only_memory
	never
	mov [rip + read_only_mask], rsi
	and rdi, [rip + read_only_mask]
	read; transmit; done
.section .rodata
.balign 8
object read_only_mask, 8
	.quad 15

// The store runs off `after`, and widens the mask that follows it.
//: leak pht
function store_widens_a_mask
	and edi, 63
	guard
	lea r10, [rip + after]
	mov byte ptr [r10 + rdi], 0xff
	and rsi, [rip + zero]
	read rsi; transmit; done

//: secure
//: leak seq secret=all
function uninitialised_stack
	mov al, [rsp - 40]
	transmit; done

// The loader wrote the pointer, so it is known even where all memory is secret.
//: secure secret=all public=table
function follows_a_relocated_pointer
	mov rax, [rip + table@GOTPCREL]
	mov al, [rax + 1]
	transmit; done

//: leak seq secret=constant_key
function secret_in_read_only_memory
	and edi, 7
	read rdi, constant_key
	transmit; done
.section .rodata
object constant_key, 8
	.quad 0

// The label has no size, so the rule for undeclared pointers applies.
//: leak pht
function unsized_label
	and edi, 31
	guard; read rdi, unsized; transmit; done

//: secure
function unsized_label_untested
	and edi, 31
	guard rsi; read rdi, unsized; transmit; done
.section .data.unsized, "aw"
unsized: .fill 64, 1, 1
