module github.com/tidegate/tidegate/bench

go 1.26.0

require github.com/tidegate/tidegate v0.0.0

replace github.com/tidegate/tidegate => ../
