// Objects of unknown size, behind undeclared pointers.
#include "common.inc"

//: leak pht
//: leak pht secret=key
//: unknown no-secret secret=marked
function checked_index
	cmp rsi, rdx
	jae 9f
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

//: secure
//: secure secret=key
function clamped_to_zero
	xor ecx, ecx
	cmp rsi, rdx
	jae 9f
	cmovae rsi, rcx
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

//: secure
//: secure secret=key
function masked_by_borrow
	cmp rsi, rdx
	jae 9f
	sbb rcx, rcx
	and rsi, rcx
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

//: secure
//: secure secret=key
//: leak secret=all
function null_check
	test rdi, rdi
	jz 9f
	movzx eax, byte ptr [rdi + 8]
	transmit; done

//: secure
function null_check_of_a_field
	mov rax, [rdi + 16]
	test rax, rax
	jz 9f
	mov rax, [rax]
	movzx eax, byte ptr [rax + 8]
	transmit; done

// Nothing says that the object has a ninth byte.
//: unknown size-unknown
//: secure args=public[9]
function null_check_in_a_window
	test esi, esi
	jz 9f
	test rdi, rdi
	jz 9f
	movzx eax, byte ptr [rdi + 8]
	transmit; done

//: leak pht
function tests_another_input
	cmp rdx, 5
	jae 9f
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

//: leak pht
function tests_another_field
	cmp dword ptr [rdi], 5
	jae 9f
	mov ecx, [rdi + 4]
	movzx eax, byte ptr [rsi + rcx]
	transmit; done

//: leak pht
function index_read_twice
	cmp dword ptr [rdi + 4], 5
	jae 9f
	mov ecx, [rdi + 4]
	movzx eax, byte ptr [rsi + rcx]
	transmit; done

//: leak pht
function index_read_twice_at_two_widths
	cmp byte ptr [rdi + 5], 5
	jae 9f
	mov ecx, [rdi + 4]
	movzx eax, byte ptr [rsi + rcx]
	transmit; done

//: leak pht args=public[16]
function index_read_twice_across_words
	cmp byte ptr [rdi + 8], 5
	jae 9f
	mov ecx, [rdi + 6]
	movzx eax, byte ptr [rsi + rcx]
	transmit; done

//: leak pht
function pointer_against_end
	add rsi, rdi
	cmp rsi, rdx
	jae 9f
	movzx eax, byte ptr [rsi]
	transmit; done

//: leak pht
function check_kept_as_a_flag
	cmp rsi, rdx
	setb cl
	mov [rsp - 1], cl
	xor ecx, ecx
	cmp byte ptr [rsp - 1], 0
	je 9f
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

// The check is a table of valid indices, of which there are many.
//: leak pht
function checked_by_a_table_in_a_window
	movzx esi, sil
	never
	lea r10, [rip + invalid]
	cmp byte ptr [r10 + rsi], 0
	jne 1f
	ret
1:	movzx eax, byte ptr [rdi + rsi]
	transmit; done
.section .rodata
object invalid, 256
	.fill 16, 1, 1
	.fill 240, 1, 0

//: leak pht
function checked_after_a_join_in_a_window
	never
	mov rax, rsi
	shr rax, 8
	test edx, edx
	jz 1f
	shr rax, 1
1:	test rax, rax
	jz 9f
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

// An undeclared pointer never leads to the secret.
//: secure secret=key
function dereferences
	mov rax, [rdi]
	movzx eax, byte ptr [rax + rsi]
	transmit; done

//: secure secret=key
function own_table_or_the_callers
	lea r10, [rip + table]
	test rdi, rdi
	cmovnz r10, rdi
	movzx eax, byte ptr [r10]
	transmit; done

//: leak seq secret=key
function secret_or_the_callers
	lea r10, [rip + key]
	test rdi, rdi
	cmovnz r10, rdi
	movzx eax, byte ptr [r10]
	transmit; done

// Compilers address one array by its distance from another.
//: secure secret=key
function by_distance_from_a_global
	lea r10, [rip + table]
	sub rdi, r10
	add r10, 3
	movzx eax, byte ptr [r10 + rdi]
	transmit; done

//: secure secret=key
function aligned_by_shifts
	shr rdi, 4
	shl rdi, 4
	movzx eax, byte ptr [rdi]
	transmit; done

//: secure args=public,public,secret
function two_objects_are_apart
	mov [rdi], dl
	mov al, [rsi]
	transmit; done

//: leak seq args=public,public,secret
function one_object_at_two_indices
	mov [rdi + rsi], dl
	mov al, [rdi + 3]
	transmit; done

//: leak seq args=public,public,secret
function one_object_by_two_routes
	mov rax, [rdi]
	mov [rax + 1], dl
	mov [rsi], rdi
	mov rcx, [rsi]
	mov rcx, [rcx]
	mov eax, [rcx]
	shr eax, 8
	transmit; done

//: leak seq args=public,public,secret
function pointer_in_two_halves
	mov [rsp - 8], edi
	mov rax, rdi
	shr rax, 32
	mov [rsp - 4], eax
	mov rax, [rsp - 8]
	mov [rax], dl
	mov al, [rdi]
	transmit; done

//: leak seq args=public,public,secret
function pointer_in_a_copy_of_unknown_length
	mov [rsp - 32], rdi
	mov r8, rdi
	mov ecx, esi
	and ecx, 1
	add ecx, 8
	lea rsi, [rsp - 32]
	lea rdi, [rsp - 64]
	rep movsb
	mov rax, [rsp - 64]
	mov [rax], dl
	mov al, [r8]
	transmit; done

// The attacker's table differs from entry to entry, so the entry is as secret as its index.
//: leak seq args=public[64],secret
function entry_of_a_one_line_table
	and esi, 63
	mov al, [rdi + rsi]
	transmit; done

// Its alignment is the caller's, declared or not.
//: leak seq args=public,secret granularity=line
//: leak seq args=public[64],secret granularity=line
//: secure args=public[64],secret observe_at=exit
function within_a_line_if_aligned
	and esi, 63
	mov al, [rdi + rsi]
	done

//: leak pht
function list_entry_by_index
	cmp rsi, [rdi]
	jae 9f
	mov rax, [rdi + 8]
	mov rax, [rax + rsi * 8]
	mov eax, [rax]
	done

// Spectre v1.1: the store leaves its object, and replaces an index that was safe.
//: leak pht secret=key
function store_replaces_index
	cmp rsi, rdx
	jae 9f
	mov [rdi + rsi * 8], rcx
	mov rdi, [rip + slot]
	read; transmit; done

// The store may replace the return address, and the window then goes where the attacker likes.
//: leak|unknown
function store_replaces_return_address
	call 1f
	ret
1:	guard
	lea r10, [rip + scratch]
	mov [r10 + rdi * 8], rsi
	done

//: leak seq secret=key
function absolute_secret_or_the_callers
	mov r10d, offset key
	test rdi, rdi
	cmovnz r10, rdi
	movzx eax, byte ptr [r10]
	transmit; done

//: leak seq secret=key
function secret_or_the_callers_by_branches
	test rdi, rdi
	jnz 1f
	mov edi, offset key
1:	lfence
	movzx eax, byte ptr [rdi]
	transmit; done

//: leak seq args=public[8]@shared,@shared,secret
//: secure args=public[8],public[8],secret
function one_buffer_twice
	mov [rdi], dl
	mov al, [rsi]
	transmit; done

// The index is checked and used in two registers, and only one of them is clamped.
//: leak pht
function clamps_a_copy
	mov rcx, rsi
	xor eax, eax
	cmp rsi, rdx
	jae 9f
	cmovae rcx, rax
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

// The clamp is off by one, so the index may be 0 or 16.
//: leak pht
function one_index_gets_through
	xor eax, eax
	cmp rsi, 16
	jae 9f
	cmova rsi, rax
	movzx eax, byte ptr [rdi + rsi]
	transmit; done

//: leak pht
function checked_in_the_caller
	cmp esi, edx
	jae 9f
	mov esi, esi
	lea rdi, [rdi + rsi * 4]
	call 1f
	done
1:	mov eax, [rdi]
	transmit
	ret

//: leak pht
function index_in_a_vector_register
	movq xmm0, rsi
	cmp rsi, rdx
	jae 9f
	movq rcx, xmm0
	mov al, [rdi + rcx]
	transmit; done

//: leak pht
function checked_in_floating_point
	cvtsi2sd xmm0, rsi
	cvtsi2sd xmm1, rdx
	ucomisd xmm0, xmm1
	jae 9f
	mov al, [rdi + rsi]
	transmit; done

//: leak pht window=16
function checked_in_a_loop
	mov ecx, 2
1:	mov rax, [rsi + rcx * 8]
	cmp rax, rdx
	jae 2f
	mov al, [rdi + rax]
	transmit
2:	dec ecx
	jnz 1b
	done

// GCC counts from any number, and takes that number off the base beforehand.
//: secure secret=key
function base_less_the_first_index
	lea rcx, [rip + table]
	sub rcx, rsi
	add rsi, 3
	mov al, [rcx + rsi]
	transmit; done

//: leak pht
function gadget_after_a_loop_from_any_index
	call 1f
	guard; read; transmit; done
1:	lea rcx, [rsp - 16]
	sub rcx, rsi
	and edx, 7
	lea rdx, [rsi + rdx + 1]
2:	lfence
	mov [rcx + rsi], sil
	inc rsi
	cmp rsi, rdx
	jne 2b
	lfence
	ret

// With no types, a word that is tested for zero is a flag. One that is compared with a number may be
// the tag of a union, or the length of an array.

//: unknown size-unknown
function pointer_behind_a_tag
	cmp dword ptr [rdi], 3
	jne 9f
	mov rcx, [rdi + 8]
	movzx eax, byte ptr [rcx]
	transmit; done

//: unknown size-unknown
function word_behind_a_narrow_tag
	movzx eax, byte ptr [rdi]
	cmp eax, 1
	jne 9f
	mov rcx, [rdi + 8]
	mov eax, [rcx]
	movzx eax, al
	transmit; done

//: secure
function pointer_behind_the_test_of_another_argument
	mov rcx, [rdi + 8]
	cmp dword ptr [rsi], 3
	jne 9f
	movzx eax, byte ptr [rcx]
	transmit; done

//: unknown size-unknown
function entry_behind_a_count
	cmp rsi, 2
	jbe 9f
	mov rcx, [rdi + 16]
	movzx eax, byte ptr [rcx]
	transmit; done

//: secure
function member_behind_an_upper_bound
	cmp rsi, 16
	jae 9f
	mov rcx, [rdi + 16]
	movzx eax, byte ptr [rcx]
	transmit; done

// A stray store changes the saved frame pointer, so the return takes a stack word from outside the frame.
// On the other path the store is harmless, and a join of the two knows no stack pointer.
//: leak pht
function store_replaces_frame_pointer
	push rbp
	mov rbp, rsp
	call 1f
	leave
	ret
1:	push rbp
	xor eax, eax
	cmp qword ptr [rip + zero], 0
	je 2f
	mov eax, 17
2:	mov byte ptr [rsp + rax - 16], 1
	pop rbp
	ret
