package hl7

import (
	"bytes"
	"iter"
	"strings"

	"ebb/engine/format"
)

// The bytes that open and close an MLLP frame.
const (
	StartBlock = 0x0b
	EndBlock   = 0x1c
)

// standardSegments tells a segment from a line of text that happens to end in
// three capitals.
var standardSegments = func() map[string]bool {
	names := map[string]bool{}
	for name := range strings.FieldsSeq(`
		ABS ACC ADD ADJ AFF AIG AIL AIP AIS AL1 APR ARQ ARV AUT BHS BLC BLG BPO BPX BTS BTX BUI CDM CDO CER
		CM0 CM1 CM2 CNS CON CSP CSR CSS CTD CTI DB1 DEV DG1 DMI DON DPS DRG DSC DSP ECD ECR EDU EQL EQP EQU
		ERQ ERR EVN FAC FHS FT1 FTS GOL GP1 GP2 GSC GSP GSR GT1 IAM IAR IIM ILT IN1 IN2 IN3 INV IPC IPR ISD
		ITM IVC IVT LAN LCC LCH LDP LOC LRL MCP MFA MFE MFI MRG MSA MSH NCK NDS NK1 NPU NSC NST NTE OBR OBX
		ODS ODT OH1 OH2 OH3 OH4 OM1 OM2 OM3 OM4 OM5 OM6 OM7 OMC ORC ORG OVR PAC PCE PCR PD1 PDA PDC PEO PES
		PID PKG PM1 PMT PR1 PRA PRB PRC PRD PRT PSG PSH PSL PSS PTH PV1 PV2 PYE QAK QID QPD QRD QRF QRI RCP
		RDF RDT REL RF1 RFI RGS RMI ROL RQ1 RQD RXA RXC RXD RXE RXG RXO RXR RXV SAC SCD SCH SCP SDD SFT SGH
		SGT SHP SID SLT SPM SPR STF STZ TCC TCD TQ1 TQ2 TXA UAC UB1 UB2 URD URS VAR VND VTQ`) {
		names[name] = true
	}
	return names
}()

// IsHeader reports whether line starts with MSH and a field separator.
func IsHeader(line []byte) bool {
	return len(line) > 3 && string(line[:3]) == "MSH" && isDelimiter(line[3])
}

// IsEnvelope reports whether line is a batch's or file's header or trailer.
func IsEnvelope(line []byte) bool {
	if len(line) < 3 {
		return false
	}
	switch string(line[:3]) {
	case "FHS", "BHS":
		return len(line) > 3 && isDelimiter(line[3])
	case "BTS", "FTS":
		return len(line) == 3 || isLineEnd(line[3]) || isDelimiter(line[3])
	}
	return false
}

// headerOffset returns where the first MSH segment starts, or -1.
func headerOffset(text []byte) int {
	for rest := text; len(rest) > 0; rest = rest[LineEnd(rest):] {
		rest = bytes.TrimLeft(rest, "\r\n\v\t ")
		rest = bytes.TrimPrefix(rest, []byte(format.BOM))
		if IsHeader(rest) {
			return len(text) - len(rest)
		}
	}
	return -1
}

func isLineEnd(c byte) bool { return c == '\r' || c == '\n' }

// LineEnd returns the offset of the first CR or LF in text, or its length.
func LineEnd(text []byte) int {
	// A window at a time, or the search for a byte that the text never uses
	// would read all the rest of it for every line.
	const window = 512
	for at := 0; at < len(text); at += window {
		part := text[at:min(at+window, len(text))]
		cr := bytes.IndexByte(part, '\r')
		if cr >= 0 {
			part = part[:cr]
		}
		if lf := bytes.IndexByte(part, '\n'); lf >= 0 {
			return at + lf
		}
		if cr >= 0 {
			return at + cr
		}
	}
	return len(text)
}

// lines yields each segment of body with the line ends that follow it.
func (s *syntax) lines(body []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(text, end []byte) bool) {
		for len(body) > 0 {
			end, next := s.segmentEnd(body)
			if !yield(body[:end], body[end:next]) {
				return
			}
			body = body[next:]
		}
	}
}

// segmentEnd returns where body's first segment ends and where the next starts.
// Where the header ends in CR, a bare LF is data unless a segment follows it.
func (s *syntax) segmentEnd(body []byte) (end, next int) {
	for {
		end = next + LineEnd(body[next:])
		sawCR := false
		for next = end; next < len(body) && isLineEnd(body[next]); next++ {
			sawCR = sawCR || body[next] == '\r'
		}
		if sawCR || s.lineEnd == "\n" || next == len(body) || s.startsSegment(body[next:]) {
			return end, next
		}
	}
}

func (s *syntax) startsSegment(text []byte) bool {
	if len(text) < 4 || text[3] != s.field {
		return false
	}
	return standardSegments[string(text[:3])] || (text[0] == 'Z' && isSegmentName(string(text[:3])))
}

func (s *syntax) isNamed(segment []byte, name string) bool {
	return len(segment) >= 3 && string(segment[:3]) == name && (len(segment) == 3 || segment[3] == s.field)
}

// WithCR returns raw as MLLP carries it: starting at its first segment, with
// each segment ending in one CR. It returns raw itself if that is so already,
// or if raw is not HL7.
func WithCR(raw []byte) []byte {
	at := headerOffset(raw)
	if at < 0 {
		return raw
	}
	s, _ := readSyntax(raw[at:])
	body := raw[at:]
	if whole := bytes.TrimPrefix(raw, []byte(format.BOM)); IsEnvelope(whole) {
		body = whole
	}
	var out []byte
	same := 0 // how much of body needs no change
	for text, end := range s.lines(body) {
		if out == nil {
			if string(end) == "\r" {
				same += len(text) + 1
				continue
			}
			out = append(make([]byte, 0, len(body)+1), body[:same]...)
		}
		out = append(append(out, text...), '\r')
	}
	if out == nil {
		return body
	}
	return out
}
