package main

type sinkCommand struct {
	Switch   sinkSwitchCommand   `cmd:"" help:"Move a sink's alias to its standby, or back."`
	Remove   sinkRemoveCommand   `cmd:"" help:"Unregister a sink or a standby, and delete its rows."`
	TakeOver sinkTakeOverCommand `cmd:"" help:"Make a sink the owner of its index or collection, which stops the former owner's workers."`
}
