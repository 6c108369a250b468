package tokenizer

import "unicode/utf8"

// GPT-2 spells each byte of a token as a visible character: a printable Latin-1 byte as itself, the other 68 as U+0100 onwards.
var (
	letterOfByte [256]rune
	byteOfLetter [256 + 68]int16 // none for a character that spells no byte
)

func init() {
	substitute := rune(256)
	for b := range letterOfByte {
		letter := rune(b)
		if b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			byteOfLetter[b] = none
			letter = substitute
			substitute++
		}
		letterOfByte[b], byteOfLetter[letter] = letter, int16(b)
	}
}

// byteTokens returns the 256 tokens of one byte in GPT-2's order, which is that of their spellings.
func byteTokens() (tokens []string) {
	for _, b := range byteOfLetter {
		if b != none {
			tokens = append(tokens, string([]byte{byte(b)}))
		}
	}
	return tokens
}

func spell(token string) string {
	spelling := make([]byte, 0, 2*len(token))
	for i := range len(token) {
		spelling = utf8.AppendRune(spelling, letterOfByte[token[i]])
	}
	return string(spelling)
}

// unspell returns the bytes that spelling stands for, or false if it strays from GPT-2's alphabet.
func unspell(spelling string) (string, bool) {
	token := make([]byte, 0, 64)
	for _, letter := range spelling {
		if int(letter) >= len(byteOfLetter) || byteOfLetter[letter] == none {
			return "", false
		}
		token = append(token, byte(byteOfLetter[letter]))
	}
	return string(token), true
}
