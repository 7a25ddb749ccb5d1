package decide

// unmet goes by the transaction at the end of a turn, when the host has not been looked at yet.
func (f Facts) unmet() []string {
	if f.Ending && f.Journal.Last != nil {
		return f.Journal.Last.Unmet
	}
	return f.Unmet
}
