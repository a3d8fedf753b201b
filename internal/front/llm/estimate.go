package llm

import (
	"strings"
	"unicode/utf8"
)

const (
	// wordBytes of ordinary words are taken for a token. English has four or five to a token.
	wordBytes = 3
	// A part of a word in camel case has at least shortestPart letters, and any word at most longestWord.
	shortestPart, longestWord = 3, 16
)

// followers has, for each letter from a to z, the letters that commonly follow it in English and in code.
var followers = [26]string{
	"bcdfgiklmnprstuvwxyz", "abeijlnorsuy", "acehiklorstuy", "adegilmorstuy", "abcdefghiklmnopqrstuvwxy", "aefilmortuy",
	"aeghilnorstu", "aeimorstuy", "abcdefgklmnopqrstuvxz", "aeou", "aeins", "adefgiklostuvwy", "abdeilmopstuy",
	"acdefgiklmnostuvy", "abcdefgiklmnoprstuvwxy", "acehiloprstuy", "u", "abcdefgiklmnoprstuvwy", "acefhiklmnoprstuwy",
	"acefhilmoprstuwxy", "abcdefgilmnoprst", "aeio", "aehinors", "aceipty", "aeinopst", "aeiy",
}

// estimateText stands in for a count of the call's input, less its media.
func (c *Call) estimateText() int64 {
	var tokens int64
	rest := c.eachText(func(text []byte) { tokens += estimate(text) })
	return tokens + rest
}

// estimate returns the tokens to hold for a text that the upstream cannot count. Ordinary words and
// indentation are discounted, and all else is a token a byte. It is no bound: made-up words that
// can be pronounced take more.
func estimate(text []byte) int64 {
	var sum int // in tokens, times wordBytes
	// Short runs of random letters often look like words, but seldom two in a row.
	afterWord := true
	for i := 0; i < len(text); {
		from := i
		if text[i] == ' ' && i+1 < len(text) && isInRun(text[i+1]) {
			i++ // a space joins the word after it
		}
		start := i
		for i < len(text) && isInRun(text[i]) {
			i++
		}
		switch {
		case i > start:
			word := isWord(text[start:i])
			if word && afterWord {
				sum += max(i-from, wordBytes)
			} else {
				sum += (i - from) * wordBytes
			}
			afterWord = word
		case text[i] == ' ' && i > 0 && text[i-1] == ' ':
			sum, i = sum+1, i+1
		default:
			sum, i = sum+wordBytes, i+1
		}
	}
	return int64(sum+wordBytes-1) / wordBytes
}

// isWord reports whether a run is spelled as a word is, or as several are in camel case.
func isWord(run []byte) bool {
	start := 0 // of the present part
	for i, b := range run {
		switch {
		case !isLetter(b) || i-start >= longestWord:
			return false
		case i == 0:
		case b != toLower(b):
			if i-start < shortestPart || len(run)-i < shortestPart {
				return false
			}
			start = i
		case strings.IndexByte(followers[toLower(run[i-1])-'a'], b) < 0:
			return false
		}
	}
	return true
}

// isInRun reports whether a byte is a letter, a digit or part of a character outside ASCII.
func isInRun(b byte) bool { return isLetter(b) || '0' <= b && b <= '9' || b >= utf8.RuneSelf }

func isLetter(b byte) bool { return 'a' <= toLower(b) && toLower(b) <= 'z' }

func toLower(letter byte) byte { return letter | 0x20 }
