package main

import (
	"context"
	"strings"
)

// completion is a model's answer, and the tokens billed for it and its prompt.
type completion struct {
	text   string
	tokens int64
}

// complete stands in for your provider's SDK. It answers with the prompt in capitals.
func complete(ctx context.Context, prompt string, maxAnswerTokens int64) (completion, error) {
	words := strings.Fields(prompt)
	answer := words[:min(int64(len(words)), maxAnswerTokens)]
	return completion{
		text:   strings.ToUpper(strings.Join(answer, " ")),
		tokens: int64(len(words) + len(answer)),
	}, ctx.Err()
}
