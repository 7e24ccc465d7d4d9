/* Store bypass. */
#include "variants.inc"

/* The attacker's index is in `slot`, and every store has retired. */
.macro plant
	mov [rip + slot], rdi
	lfence
.endm
.macro reload
	mov rdi, [rip + slot]
.endm

function overwritten_index
	plant
	mov qword ptr [rip + slot], 0
	reload; read; transmit
done overwritten_index

function fence_after_store
	plant
	mov qword ptr [rip + slot], 0
	lfence
	reload; read; transmit
done fence_after_store

function fence_after_load
	plant
	mov qword ptr [rip + slot], 0
	reload; lfence; read; transmit
done fence_after_load

function store_fence
	plant
	mov qword ptr [rip + slot], 0
	sfence
	reload; read; transmit
done store_fence

function masked_after_load
	plant
	mov qword ptr [rip + slot], 0
	reload
	and edi, 15
	read; transmit
done masked_after_load

function masked_before_store
	and edi, 15
	mov [rip + slot], rdi
	reload; read; transmit
done masked_before_store

function masked_before_spill
	and edi, 15
	push rdi
	pop rdi
	read; transmit
done masked_before_spill

function cleared_spill
	push rdi
	lfence
	mov qword ptr [rsp], 0
	pop rdi
	read; transmit
done cleared_spill

function wiped_secret
	mov byte ptr [rip + key], 0
	movzx eax, byte ptr [rip + key]
	transmit
done wiped_secret

function wiped_secret_fenced
	mov byte ptr [rip + key], 0
	lfence
	movzx eax, byte ptr [rip + key]
	transmit
done wiped_secret_fenced

function stale_pointer
	mov qword ptr [rip + slot], offset key
	lfence
	mov qword ptr [rip + slot], offset table
	reload
	movzx eax, byte ptr [rdi]
	transmit
done stale_pointer

/* The index was in `slot` only between two stores that are both pending. */
function middle_value
	mov [rip + slot], rdi
	mov qword ptr [rip + slot], 1
	mov qword ptr [rip + slot], 2
	reload; read; transmit
done middle_value

function low_byte_stale
	movzx edi, dil
	plant
	mov byte ptr [rip + slot], 0
	reload; read; transmit
done low_byte_stale

function other_address
	mov [rip + scratch], rdi
	mov qword ptr [rip + scratch], 0
	reload; read; transmit
done other_address

/* The store that clears the index is the fourth latest. */
function three_stores_later
	plant
	mov qword ptr [rip + slot], 0
	mov byte ptr [rip + scratch], 1
	mov byte ptr [rip + scratch + 1], 1
	mov byte ptr [rip + scratch + 2], 1
	reload; read; transmit
done three_stores_later

function long_after_store
	plant
	mov qword ptr [rip + slot], 0
	nops 30
	reload; read; transmit
done long_after_store

function cleared_by_callee
	plant
	call 1f
	reload; read; transmit
	ret
1:	mov qword ptr [rip + slot], 0
done cleared_by_callee

/* With pht: the check stops the stale index, unless it is mispredicted too. */
function stale_index_checked
	plant
	mov qword ptr [rip + slot], 0
	reload; bounds; read; transmit
done stale_index_checked

/* With pht: only a mispredicted path stores a bad index, and it clears it at once. */
function transient_store_bypassed
	bounds
	mov [rip + slot], rdi
	mov qword ptr [rip + slot], 0
	reload; read; transmit
done transient_store_bypassed

/* The first load is harmless when stale. The second comes too late for its window, but opens its own. */
function second_load_of_a_run
	plant
	mov qword ptr [rip + slot], 0
	mov [rsp - 8], rsi
	mov rsi, [rsp - 8]
	nops 12
	reload; nops 12; read; transmit
done second_load_of_a_run

/* Before it was written, the pointer's stack slot may have held anything: the key's address too. */
function stale_pointer_slot
	lea rax, [rip + table]
	mov [rsp - 8], rax
	mov rax, [rsp - 8]
	movzx eax, byte ptr [rax]
	transmit
done stale_pointer_slot
