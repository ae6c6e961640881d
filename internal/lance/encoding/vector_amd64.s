#include "go_asm.h"
#include "textflag.h"

// A row of a FastLanes group is 128 bytes, or four registers, whatever the size
// of its words, and all its lanes shift by the same count. A count of the
// word's size or more gives zero.
//
//	DI  destination      R8   row offsets    R10  width    BX  bits of the packed row that are used
//	SI  source           R9   bits a word    CX   row

#define EACH(OP, count, a, b, c, d) \
	OP count, a, a; OP count, b, b; OP count, c, c; OP count, d, d

#define LOAD(from, a, b, c, d) \
	VMOVDQU (from), a; VMOVDQU 32(from), b; VMOVDQU 64(from), c; VMOVDQU 96(from), d

#define STORE(to) \
	VMOVDQU Y0, (to); VMOVDQU Y1, 32(to); VMOVDQU Y2, 64(to); VMOVDQU Y3, 96(to)

#define MERGE \
	VPOR Y4, Y0, Y0; VPOR Y5, Y1, Y1; VPOR Y6, Y2, Y2; VPOR Y7, Y3, Y3

#define ARGUMENTS \
	MOVQ dst+0(FP), DI; MOVQ src+8(FP), SI; MOVQ rowOffsets+16(FP), R8; \
	MOVQ wordBits+24(FP), R9; MOVQ width+32(FP), R10; XORL BX, BX; XORL CX, CX

#define UNPACK(RIGHT, LEFT, row, whole) \
	RIGHT X8, Y9, Y9; \
row: \
	LOAD(SI, Y0, Y1, Y2, Y3); \
	VMOVQ BX, X8; \
	EACH(RIGHT, X8, Y0, Y1, Y2, Y3); \
	MOVQ R9, AX; SUBQ BX, AX; \
	ADDQ R10, BX; \
	CMPQ BX, R9; JLT whole; \
	ADDQ $128, SI; \
	SUBQ R9, BX; JEQ whole; \
	LOAD(SI, Y4, Y5, Y6, Y7); \
	VMOVQ AX, X8; \
	EACH(LEFT, X8, Y4, Y5, Y6, Y7); \
	MERGE; \
whole: \
	EACH(VPAND, Y9, Y0, Y1, Y2, Y3); \
	MOVWQZX (R8)(CX*2), AX; ADDQ DI, AX; \
	STORE(AX); \
	INCQ CX; CMPQ CX, R9; JLT row; \
	VZEROUPPER; \
	RET

// func unpackAVX2(dst, src *byte, rowOffsets *[64]uint16, wordBits, width int)
TEXT ·unpackAVX2(SB), NOSPLIT, $0-40
	ARGUMENTS
	MOVQ     R9, AX
	SUBQ     R10, AX
	VMOVQ    AX, X8
	VPCMPEQB Y9, Y9, Y9 // shifted by X8, the mask of a value
	CMPQ     R9, $32
	JEQ      doublewords
	JGT      quadwords
	UNPACK(VPSRLW, VPSLLW, row16, whole16)

doublewords:
	UNPACK(VPSRLD, VPSLLD, row32, whole32)

quadwords:
	UNPACK(VPSRLQ, VPSLLQ, row64, whole64)

#define PACK(RIGHT, LEFT, row, next) \
row: \
	MOVWQZX (R8)(CX*2), DX; ADDQ SI, DX; \
	LOAD(DX, Y4, Y5, Y6, Y7); \
	VMOVQ BX, X8; \
	EACH(LEFT, X8, Y4, Y5, Y6, Y7); \
	MERGE; \
	MOVQ R9, AX; SUBQ BX, AX; \
	ADDQ R10, BX; \
	CMPQ BX, R9; JLT next; \
	STORE(DI); \
	ADDQ $128, DI; \
	SUBQ R9, BX; \
	LOAD(DX, Y0, Y1, Y2, Y3); \
	VMOVQ AX, X8; \
	EACH(RIGHT, X8, Y0, Y1, Y2, Y3); \
next: \
	INCQ CX; CMPQ CX, R9; JLT row; \
	VZEROUPPER; \
	RET

// func packAVX2(dst, src *byte, rowOffsets *[64]uint16, wordBits, width int)
TEXT ·packAVX2(SB), NOSPLIT, $0-40
	ARGUMENTS
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	VPXOR Y2, Y2, Y2
	VPXOR Y3, Y3, Y3
	CMPQ  R9, $32
	JEQ   doublewords
	JGT   quadwords
	PACK(VPSRLW, VPSLLW, row16, next16)

doublewords:
	PACK(VPSRLD, VPSLLD, row32, next32)

quadwords:
	PACK(VPSRLQ, VPSLLQ, row64, next64)

// The steps of advanceLanesPortably, with conditional moves where the compiler
// would branch on text that no predictor can learn.
//
//	R8   encoder    R10  in         R12  inEnds    DI  lane     AX  word    CX  step
//	R9   out        R11  outEnds    R13  lanes' end             BX  left    SI  value
//
// func advanceLanesAMD64(e *fsstEncoder, lanes []fsstLane, steps int, out, in *byte, outEnds, inEnds *int64)
TEXT ·advanceLanesAMD64(SB), NOSPLIT, $0-72
	MOVQ  e+0(FP), R8
	MOVQ  out+40(FP), R9
	MOVQ  in+48(FP), R10
	MOVQ  outEnds+56(FP), R11
	MOVQ  inEnds+64(FP), R12
	MOVQ  lanes_len+16(FP), R13
	IMULQ $fsstLane__size, R13
	ADDQ  lanes_base+8(FP), R13

round:
	MOVQ lanes_base+8(FP), DI

lane:
	MOVQ    fsstLane_value(DI), SI
	MOVQ    fsstLane_in(DI), R15
	MOVQ    (R10)(R15*1), AX
	MOVQ    (R12)(SI*8), BX
	SUBQ    R15, BX
	MOVWLZX AX, CX
	MOVWLZX fsstEncoder_pairs(R8)(CX*2), CX
	IMUL3L  $(const_fsstHashFactor-(const_fsstHashFactor>>31<<32)), AX, DX
	SHRL    $(32-const_fsstSlotBits), DX
	SHLL    $5, DX
	CMPQ    BX, $2
	JLT     last

	// The long symbol wins if it fits the value and its bytes match.
	XORL    R14, R14
	CMPQ    BX, (fsstEncoder_long+fsstSlot_length)(R8)(DX*1)
	SETLT   R14
	MOVQ    (fsstEncoder_long+fsstSlot_mask)(R8)(DX*1), R15
	ANDQ    AX, R15
	XORQ    (fsstEncoder_long+fsstSlot_bytes)(R8)(DX*1), R15
	ORQ     R14, R15
	CMOVLEQ (fsstEncoder_long+fsstSlot_step)(R8)(DX*1), CX

emit:
	MOVQ    fsstLane_out(DI), DX
	MOVB    CX, (R9)(DX*1)
	MOVB    AX, 1(R9)(DX*1)
	MOVL    CX, AX
	SHRL    $12, AX
	ADDQ    AX, DX
	MOVQ    DX, fsstLane_out(DI)
	MOVQ    DX, (R11)(SI*8)
	SHRL    $8, CX
	ANDL    $15, CX
	ADDQ    CX, fsstLane_in(DI)
	CMPQ    CX, BX
	SBBQ    $-1, SI // one more, unless bytes are left
	MOVQ    SI, fsstLane_value(DI)
	ADDQ    $fsstLane__size, DI
	CMPQ    DI, R13
	JLT     lane
	DECQ    steps+32(FP)
	JGT     round
	RET

last:
	MOVBLZX AX, CX
	MOVWLZX fsstEncoder_single(R8)(CX*2), CX
	IMULL   BX, CX
	JMP     emit
