package overload

// SetYield replaces the scheduler to which Acquire yields.
func (l *Limiter) SetYield(yield func()) { l.yield = yield }
