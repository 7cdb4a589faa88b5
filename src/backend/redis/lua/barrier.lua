-- A commit of nothing but its receipt. A replica that has it has every earlier commit.

return committed({1})
