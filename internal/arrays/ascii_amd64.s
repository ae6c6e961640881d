#include "go_asm.h"
#include "textflag.h"

// Each takes at least one block.
//
//	SI  the bytes    CX  where to stop    AX  bytes done

#define BROADCAST(from, low, whole) VMOVQ from, low; VPBROADCASTB low, whole

// func skipASCIIBlocksAVX2(b []byte) int
TEXT ·skipASCIIBlocksAVX2(SB), NOSPLIT, $0-32
	MOVQ b_base+0(FP), SI
	MOVQ b_len+8(FP), CX
	ANDQ $-128, CX
	XORL AX, AX

block:
	VMOVDQU   (SI)(AX*1), Y0
	VPOR      32(SI)(AX*1), Y0, Y0
	VPOR      64(SI)(AX*1), Y0, Y0
	VPOR      96(SI)(AX*1), Y0, Y0
	VPMOVMSKB Y0, DX
	TESTL     DX, DX
	JNE       done
	ADDQ      $128, AX
	CMPQ      AX, CX
	JLT       block

done:
	MOVQ AX, ret+24(FP)
	VZEROUPPER
	RET

// func flipCaseOfBlocksAVX2(b []byte, first byte) int
TEXT ·flipCaseOfBlocksAVX2(SB), NOSPLIT, $0-40
	MOVQ    b_base+0(FP), SI
	MOVQ    b_len+8(FP), CX
	ANDQ    $-32, CX
	MOVBLZX first+24(FP), DX
	DECL    DX
	BROADCAST(DX, X1, Y1)
	ADDL    $const_letters, DX
	BROADCAST(DX, X2, Y2)
	MOVL    $const_caseBit, DX
	BROADCAST(DX, X3, Y3)
	XORL    AX, AX

block:
	VMOVDQU  (SI)(AX*1), Y0
	VPCMPGTB Y1, Y0, Y4     // from the first letter on
	VPCMPGTB Y2, Y0, Y5     // past the last
	VPANDN   Y4, Y5, Y4
	VPAND    Y3, Y4, Y4
	VPXOR    Y4, Y0, Y0
	VMOVDQU  Y0, (SI)(AX*1)
	ADDQ     $32, AX
	CMPQ     AX, CX
	JLT      block
	MOVQ     AX, ret+32(FP)
	VZEROUPPER
	RET

// It stops at a member or a byte beyond ASCII. A shuffle by a byte looks up its
// low four bits. The last block overlaps the one before.
//
// func skipOtherASCIIAVX2(members *[16]byte, s string) int
TEXT ·skipOtherASCIIAVX2(SB), NOSPLIT, $0-32
	MOVQ    members+0(FP), DX
	VMOVDQU (DX), X1
	MOVQ    $0x8040201008040201, DX
	VMOVQ   DX, X2                  // the bit of each high half; none beyond ASCII
	MOVL    $15, DX
	BROADCAST(DX, X3, X3)
	MOVQ    s_base+8(FP), SI
	MOVQ    s_len+16(FP), CX
	SUBQ    $16, CX
	XORL    AX, AX

block:
	CMPQ      AX, CX
	CMOVQGT   CX, AX
	VMOVDQU   (SI)(AX*1), X0
	VPSHUFB   X0, X1, X4
	VPSRLW    $4, X0, X0
	VPAND     X3, X0, X0
	VPSHUFB   X0, X2, X0
	VPAND     X0, X4, X4
	VPCMPEQB  X0, X4, X4
	VPMOVMSKB X4, DX
	TESTL     DX, DX
	JNE       found
	CMPQ      AX, CX
	LEAQ      16(AX), AX
	JLT       block
	MOVQ      AX, ret+24(FP)
	RET

found:
	BSFL DX, DX
	ADDQ DX, AX
	MOVQ AX, ret+24(FP)
	RET
