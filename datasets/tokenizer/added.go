package tokenizer

import (
	"bytes"
	"cmp"
	"slices"
)

// addedToken is a token outside BPE. An ordinary one is matched in the text as it stands; a special one never comes from text.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// literalSet holds added tokens by their first byte, longest first.
type literalSet [256][]addedToken

// literalSets returns the sets in the order in which Hugging Face's library searches for them: those not normalized, then the rest.
func literalSets(added []addedToken) (sets []*literalSet) {
	for _, normalized := range []bool{false, true} {
		tokens := slices.DeleteFunc(slices.Clone(added), func(a addedToken) bool { return a.Normalized != normalized })
		if !slices.ContainsFunc(tokens, func(a addedToken) bool { return !a.Special }) {
			continue
		}
		slices.SortStableFunc(tokens, func(a, b addedToken) int { return cmp.Compare(len(b.Content), len(a.Content)) })
		set := new(literalSet)
		for _, token := range tokens {
			set[token.Content[0]] = append(set[token.Content[0]], token)
		}
		sets = append(sets, set)
	}
	return sets
}

// cut splits text around its first ordinary added token. id is none if it has none.
func (s *literalSet) cut(text []byte) (before []byte, id int32, after []byte) {
	for at := 0; at < len(text); at++ {
		for _, token := range s[text[at]] {
			if !bytes.HasPrefix(text[at:], []byte(token.Content)) {
				continue
			}
			if !token.Special {
				return text[:at], token.ID, text[at+len(token.Content):]
			}
			at += len(token.Content) - 1 // plain text, in which no other token starts
			break
		}
	}
	return text, none, nil
}
