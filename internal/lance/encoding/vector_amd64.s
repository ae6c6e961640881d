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

// The steps of advanceLanesPortably, for three lanes that stay in registers, with
// conditional moves where the compiler would branch on text that no predictor
// can learn. A symbol that overshoots its value is rare enough for a branch.
//
//	R14  encoder    R15  in    0(SP)  out    BP  outEnds - inEnds    AX  word    CX  step
//
// A lane is an offset in the input, a pointer into out and a pointer into inEnds.

#define LOAD_LANE(n, from, to, end) \
	MOVQ (n*fsstLane__size+fsstLane_in)(AX), from; \
	MOVQ (n*fsstLane__size+fsstLane_out)(AX), to; ADDQ CX, to; \
	MOVQ (n*fsstLane__size+fsstLane_value)(AX), end; LEAQ (DX)(end*8), end

#define STORE_LANE(n, from, to, end) \
	MOVQ from, (n*fsstLane__size+fsstLane_in)(AX); \
	SUBQ CX, to; MOVQ to, (n*fsstLane__size+fsstLane_out)(AX); \
	SUBQ DX, end; SHRQ $3, end; MOVQ end, (n*fsstLane__size+fsstLane_value)(AX)

#define STEP(from, to, end, overshot, fits, written) \
	MOVQ (R15)(from*1), AX; \
	MOVB AX, 1(to); \
	MOVWLZX AX, CX; MOVWLZX fsstEncoder_pairs(R14)(CX*2), CX; \
	IMUL3L $(const_fsstHashFactor-(const_fsstHashFactor>>31<<32)), AX, DX; \
	SHRL $(32-const_fsstSlotBits), DX; SHLL $5, DX; \
	ANDQ (fsstEncoder_long+fsstSlot_mask)(R14)(DX*1), AX; \
	CMPQ AX, (fsstEncoder_long+fsstSlot_bytes)(R14)(DX*1); \
	CMOVLEQ (fsstEncoder_long+fsstSlot_step)(R14)(DX*1), CX; \
	MOVBLZX CH, DX; ADDQ DX, from; \
	MOVQ (end), AX; \
	CMPQ from, AX; JGT overshot; \
fits: \
	MOVB CX, (to); \
	CMPB CX, $const_fsstEscape; SBBQ $-2, to; \
written: \
	MOVQ to, DX; SUBQ 0(SP), DX; MOVQ DX, (end)(BP*1); \
	LEAQ 8(end), DX; CMPQ from, AX; CMOVQEQ DX, end

#define SHORTER_STEP(from, to, overshot, fits, written) \
overshot: \
	SUBQ DX, from; \
	CMPQ from, AX; JEQ written; \
	MOVWLZX (R15)(from*1), CX; MOVWLZX fsstEncoder_pairs(R14)(CX*2), CX; \
	MOVBLZX CH, DX; ADDQ DX, from; \
	CMPQ from, AX; JLE fits; \
	DECQ from; \
	MOVBLZX -1(R15)(from*1), CX; MOVWLZX fsstEncoder_single(R14)(CX*2), CX; \
	JMP fits

// func advanceLanesAMD64(e *fsstEncoder, lanes *[fsstLanes]fsstLane, out, in *byte, outEnds, inEnds *int64, steps int)
TEXT ·advanceLanesAMD64(SB), NOSPLIT, $8-56
	MOVQ e+0(FP), R14
	MOVQ lanes+8(FP), AX
	MOVQ out+16(FP), CX
	MOVQ CX, 0(SP)
	MOVQ in+24(FP), R15
	MOVQ outEnds+32(FP), BP
	MOVQ inEnds+40(FP), DX
	SUBQ DX, BP
	LOAD_LANE(0, BX, SI, DI)
	LOAD_LANE(1, R8, R9, R10)
	LOAD_LANE(2, R11, R12, R13)

round:
	STEP(BX, SI, DI, overshot0, fits0, written0)
	STEP(R8, R9, R10, overshot1, fits1, written1)
	STEP(R11, R12, R13, overshot2, fits2, written2)
	DECQ steps+48(FP)
	JGT  round

	MOVQ lanes+8(FP), AX
	MOVQ out+16(FP), CX
	MOVQ inEnds+40(FP), DX
	STORE_LANE(0, BX, SI, DI)
	STORE_LANE(1, R8, R9, R10)
	STORE_LANE(2, R11, R12, R13)
	RET

	SHORTER_STEP(BX, SI, overshot0, fits0, written0)
	SHORTER_STEP(R8, R9, overshot1, fits1, written1)
	SHORTER_STEP(R11, R12, overshot2, fits2, written2)

//	R8  table    DI  out    BX  at    SI  codes    R9  places    CX  codes taken

#define EXPAND(n, noSymbol) \
	MOVBLZX n(SI)(CX*1), AX; \
	MOVBLZX fsstTable_lengths(R8)(AX*1), DX; \
	TESTL DX, DX; JEQ noSymbol; \
	MOVQ fsstTable_symbols(R8)(AX*8), AX; \
	MOVQ BX, (8*n)(R9)(CX*8); \
	MOVQ AX, (DI)(BX*1); \
	ADDQ DX, BX

// func expandSymbols(t *fsstTable, out []byte, at int, codes []byte, places []int64) (taken, end int)
TEXT ·expandSymbols(SB), NOSPLIT, $0-104
	MOVQ t+0(FP), R8
	MOVQ out_base+8(FP), DI
	MOVQ at+32(FP), BX
	MOVQ codes_base+40(FP), SI
	MOVQ codes_len+48(FP), R10
	MOVQ places_base+64(FP), R9
	LEAQ -4(R10), R11
	XORL CX, CX
	CMPQ CX, R11
	JGT  one

four:
	EXPAND(0, done)
	EXPAND(1, took1)
	EXPAND(2, took2)
	EXPAND(3, took3)
	ADDQ $4, CX
	CMPQ CX, R11
	JLE  four

one:
	CMPQ CX, R10
	JEQ  done
	EXPAND(0, done)
	INCQ CX
	JMP  one

took3:
	INCQ CX

took2:
	INCQ CX

took1:
	INCQ CX

done:
	MOVQ CX, taken+88(FP)
	MOVQ BX, end+96(FP)
	RET
