package cli

type trainCommand struct{}
type benchTrainCommand struct{}
