package document

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// ParseVector turns a JSON array of numbers into little-endian float32.
func ParseVector(array []byte) ([]byte, error) {
	vector, _, problem := appendVector(nil, array)
	if problem != "" {
		return nil, errors.New(problem)
	}
	return vector, nil
}

// DecodeVector unpacks a vector of little-endian float32.
func DecodeVector(vector []byte) []float32 {
	floats := make([]float32, len(vector)/4)
	for i := range floats {
		floats[i] = math.Float32frombits(binary.LittleEndian.Uint32(vector[4*i:]))
	}
	return floats
}

func describeVectorProblem(value []byte) string {
	_, _, problem := appendVector(nil, value)
	return problem
}

// appendVector parses the array at the start of text. This loop is most of the ingester's work:
// general JSON decoders take at least twice as long, and they read null as 0.
func appendVector(vector, text []byte) (_, rest []byte, problem string) {
	const notNumbers = "must be a list of numbers"
	if len(text) == 0 {
		return nil, nil, "missing"
	} else if text[0] != '[' {
		return nil, nil, notNumbers
	}
	for i, count := 1, 0; ; count++ {
		if i = skipSpace(text, i); count == 0 && i < len(text) && text[i] == ']' {
			return nil, nil, "empty"
		} else if count == MaxDimensions {
			return nil, nil, fmt.Sprintf("more than the limit of %d dimensions", MaxDimensions)
		}
		if i+len(numberWindow{}) <= len(text) {
			// Finding the comma first lets the processor work on several numbers at once.
			length := bytes.IndexByte(text[i:i+len(numberWindow{})], ',')
			if value, ok := parseShortDecimal((*numberWindow)(text[i:]), length); ok {
				vector, i = binary.LittleEndian.AppendUint32(vector, value), i+length+1
				continue
			}
		}
		value, end := parseFloat32(text, i)
		if end < 0 {
			return nil, nil, notNumbers
		} else if value&^signBit == infinity {
			return nil, nil, "holds a number too large for float32"
		}
		vector = binary.LittleEndian.AppendUint32(vector, value)
		if i = skipSpace(text, end); i < len(text) && text[i] == ',' {
			i++
		} else if i < len(text) && text[i] == ']' {
			return vector, text[i+1:], ""
		} else {
			return nil, nil, notNumbers
		}
	}
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

const (
	signBit  = 1 << 31
	infinity = 0xff << 23
)

// numberWindow is the text from a number's start.
type numberWindow [32]byte

const maxDecimals = 24

// prefixMask, read from maxDecimals - n, masks the first n bytes.
var prefixMask = [2 * maxDecimals]byte(append(bytes.Repeat([]byte{0xff}, maxDecimals), make([]byte, maxDecimals)...))

// parseShortDecimal returns the bits of the float32 nearest to a number of that length, if it has the
// usual form, such as -0.0123456789. It takes no branch on the sign or the digits.
func parseShortDecimal(text *numberWindow, length int) (value uint32, ok bool) {
	negative := int((uint32(text[0]^'-') - 1) >> 31 & 1)
	whole, decimals := uint64(text[negative]-'0'), length-negative-2
	if whole > 9 || text[negative+1] != '.' || decimals < 1 || decimals > maxDecimals {
		return 0, false
	}
	const zeros, pastNine, highBits = 0x3030303030303030, 0x7676767676767676, 0x8080808080808080
	digits, mask := (*[maxDecimals]byte)(text[negative+2:]), (*[maxDecimals]byte)(prefixMask[maxDecimals-decimals:])
	first := (binary.LittleEndian.Uint64(digits[:]) ^ zeros) & binary.LittleEndian.Uint64(mask[:])
	second := (binary.LittleEndian.Uint64(digits[8:]) ^ zeros) & binary.LittleEndian.Uint64(mask[8:])
	rest := (binary.LittleEndian.Uint64(digits[16:]) ^ zeros) & binary.LittleEndian.Uint64(mask[16:])
	if (first|second|rest|(first+pastNine)|(second+pastNine)|(rest+pastNine))&highBits != 0 {
		return 0, false
	}
	// Sixteen decimals put the number between two bounds, widened for float64's own rounding.
	// These round apart only next to a tie between two float32, where strconv must decide.
	const below, above = 1e-16 * (1 - 1e-15), 1e-16 * (1 + 1e-15)
	scaled := int64((whole*1e8+parseEightDigits(first))*1e8 + parseEightDigits(second))
	low := math.Float32bits(float32(float64(scaled) * below))
	high := math.Float32bits(float32(float64(scaled+int64(decimals-1)>>4) * above))
	return low | uint32(negative)<<31, low == high
}

// parseEightDigits is the value of eight digits, the first in the lowest byte.
func parseEightDigits(digits uint64) uint64 {
	digits = digits * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	digits = digits * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return digits * (10000<<32 + 1) >> 32
}

// parseFloat32 reads any JSON number at text[start], or returns an end of -1.
func parseFloat32(text []byte, start int) (value uint32, end int) {
	end = start
	skip := func(a, b byte) bool {
		found := end < len(text) && (text[end] == a || text[end] == b)
		if found {
			end++
		}
		return found
	}
	digits := func() bool {
		from := end
		for end < len(text) && text[end]-'0' <= 9 {
			end++
		}
		return end > from
	}
	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return 0, -1
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return 0, -1
		}
	}
	parsed, _ := strconv.ParseFloat(string(text[start:end]), 32) // out of range gives infinity
	return math.Float32bits(float32(parsed)), end
}
